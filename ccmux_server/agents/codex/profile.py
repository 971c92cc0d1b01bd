"""Finds the thread of one Codex process.

With `--no-daemon` the process holds its rollout open. Otherwise one daemon holds those of all Codexes, and no file says
whose each is. The only trace is the line that a Codex adds to the shared history at each prompt, so a thread is taken
only where that line can be no other's.

When an earlier prompt is edited, the thread goes on in a new file, `rollout-TIME-THREAD_PART.jsonl`. All are read.
"""

import contextlib
import glob
import os
import re
import time

import msgspec
import psutil

from ccmux.base.text import from_wire
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.arguments import has_one_shot_subcommand, positionals, value_of
from ccmux_server.agents.codex.copying import copy_rollout
from ccmux_server.agents.codex.rollout import Rollout, Thread, first_prompt, thread_of
from ccmux_server.agents.files import READ_BUDGET_BYTES, Tail, Throttle, decode, names_in, status
from ccmux_server.agents.profile import AgentProcess, AgentProfile, Conversation, inspect
from ccmux_server.agents.stored_files import StoredFile
from ccmux_server.agents.turns import TurnHistory, prompt_key
from ccmux_server.agents.usage import ConversationUsage
from ccmux_server.system import processes

_THREAD_ID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
_ROLLOUT = re.compile(rf".*/rollout-[^/]*{_THREAD_ID}\.jsonl")
_MAX_PROMPT_AGE_S = 3
"""A prompt makes output, and so a poll. One that is older than this when it is first seen was typed elsewhere."""
_MAX_STARTUP_S = 30


class _HistoryLine(msgspec.Struct):
    session_id: str
    ts: float
    text: str = ""


_PROMPT = msgspec.json.Decoder(_HistoryLine)


class CodexProfile(AgentProfile):
    keeps_transcript = True
    copy = staticmethod(copy_rollout)

    @staticmethod
    def is_one_file(conversation: Conversation) -> bool:
        return len(_parts(conversation.session_id or "", from_wire(conversation.transcript or ""))) == 1

    @classmethod
    def first_prompt(cls, agent: str, transcript: StoredFile) -> str | None:
        return first_prompt(transcript)

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._rollouts: list[Rollout] = []
        """The thread's own, the oldest first."""
        self._subagents: list[Rollout] = []
        self._history: Tail | None = None
        self._prompts: list[_HistoryLine] = []
        self._threads: dict[str, Thread] = {}
        self._searches = Throttle()
        self._holds_rollouts = False

    def attach(self, process: AgentProcess) -> None:
        super().attach(process)
        self.cwd = _folder(self.rules, process)
        self._holds_rollouts = "--no-daemon" in process.argv
        found = status(path := f"{_home(process)}/history.jsonl")
        self._history = Tail(path, max(0, found.st_size - (1 << 16)) if found else 0)
        words = positionals(process.arguments)
        if not self.session_id and words[:1] == ["resume"] and (rollout := self._find("".join(words[1:2]))):
            self.open(words[1], rollout)

    def open(self, session_id: str, transcript: str | None) -> None:
        if transcript and session_id != self.session_id:
            paths = _parts(session_id, transcript)
            super().open(session_id, paths[0])
            self.usage = ConversationUsage()
            self._rollouts = [Rollout(path, session_id, self.usage, self.turns) for path in paths]
            self._subagents = []

    def reopen(self, saved: Conversation) -> None:
        super().reopen(saved)
        if self.session_id and self.transcript and self.usage:
            added = _parts(self.session_id, self.transcript)[len(self._rollouts) :]
            self._rollouts += [Rollout(path, self.session_id, self.usage, self.turns) for path in added]
        if not self.turns.entries:  # a reader of tokens needs the subagents too
            self._add_rollouts()

    def poll(self) -> None:
        if self.process and self._history:
            lines, _ = self._history.read()
            self._prompts += filter(None, (decode(_PROMPT, line) for line in lines))
            earliest = max(time.time() - _MAX_PROMPT_AGE_S, self.process.started) - 1
            self._prompts = [one for one in self._prompts if one.ts > earliest and one.session_id != self.session_id]
            # A prompt in its own thread may be the first in a new file.
            due = self._searches.due() or bool(lines)
            if due or self._prompts:
                self._search(self.process)
            if due:
                self._add_rollouts()
        budget = READ_BUDGET_BYTES
        for rollout in (rollouts := self._rollouts + self._subagents):
            budget = rollout.read(budget)
        self.behind = any(rollout.tail.behind for rollout in rollouts)
        # The history has a prompt just before its thread's rollout is made.
        self.flushing = any(prompt.ts > time.time() - 1.5 for prompt in self._prompts)
        context = next((rollout.context for rollout in reversed(self._rollouts) if rollout.context), None)
        self.context_tokens, self.context_window = context or (None, None)
        self.resets_at = self._rollouts[-1].resets_at if self._rollouts else None
        model = next((rollout.model for rollout in reversed(self._rollouts) if rollout.model), None)
        if model and model[0] > (self.process.started if self.process else 0):
            self.model = model[1]

    def _search(self, process: AgentProcess) -> None:
        held = [path for path in _open_rollouts(process.pid) if (thread := self._thread(path)) and thread.is_users]
        self._holds_rollouts |= bool(held)
        if held:
            path = max(held, key=lambda path: found.st_mtime_ns if (found := status(path)) else 0)
            self.open(self._threads[path].id, path)
        found = {each.session_id: path for each in self._prompts if (path := self._find(each.session_id))}
        prompts = [prompt for prompt in self._prompts if prompt.session_id in found]
        self._prompts = [prompt for prompt in self._prompts if prompt.session_id not in found]
        if prompts and not self._holds_rollouts and (own := self._own_thread(process, prompts, found)):
            self.open(own, found[own])

    def _own_thread(self, process: AgentProcess, prompts: list[_HistoryLine], paths: dict[str, str]) -> str | None:
        here = [each for each in prompts if os.path.realpath(self._threads[paths[each.session_id]].cwd) == self.cwd]
        others = _other_codexes(self.rules, process) if here else []
        own = {each.session_id for each in here if not others or _made_at_startup(each.session_id, process, others)}
        if not own and (mark := self.turns.expected):
            own = {each.session_id for each in here if each.ts > mark.at - 1 and prompt_key(each.text) == mark.prompt}
            own = {each for each in own if not any(_made_at_startup(each, other, [process]) for other in others)}
        return own.pop() if len(own) == 1 else None

    def _find(self, thread_id: str) -> str | None:
        if self.process is None or not re.fullmatch(_THREAD_ID, thread_id):
            return None
        for folder in _day_folders(f"{_home(self.process)}/sessions", _created_at(thread_id)):
            for path in glob.glob(f"{glob.escape(folder)}/rollout-*{thread_id}.jsonl"):
                if self._thread(path):
                    return path
        return None

    def _thread(self, path: str) -> Thread | None:
        if path not in self._threads and (thread := thread_of(path)):
            self._threads[path] = thread
        return self._threads.get(path)

    def _add_rollouts(self) -> None:
        """Finds the files of the thread's subagents, and those in which it has gone on."""
        if not (self.transcript and self.usage):
            return
        known = {rollout.tail.path for rollout in self._rollouts + self._subagents}
        began = os.path.basename(self.transcript)[: len("rollout-2000-01-01T00-00-00")]
        for folder in sorted(
            {os.path.dirname(self.transcript), *_day_folders(_sessions_folder(self.transcript), time.time())}
        ):
            for name in sorted(names_in(folder)):
                path = f"{folder}/{name}"
                if name < began or path in known or not _ROLLOUT.fullmatch(path) or not (thread := self._thread(path)):
                    continue
                if thread.id == self.session_id:
                    self._rollouts.append(Rollout(path, thread.id, self.usage, self.turns))
                elif thread.session_id == self.session_id:
                    self._subagents.append(Rollout(path, thread.id, self.usage, TurnHistory(), self.turns.calls))


def _parts(thread_id: str, rollout: str) -> list[str]:
    """All the files of a thread, the oldest first."""
    folder = glob.escape(_sessions_folder(rollout))
    parts = {rollout, *glob.glob(f"{folder}/*/*/*/rollout-*-{thread_id}*.jsonl")}
    return sorted(parts, key=lambda path: path.partition(f"{thread_id}_")[2])


def _sessions_folder(rollout: str) -> str:
    return rollout.rsplit("/", 4)[0]


def _day_folders(sessions: str, at: float) -> list[str]:
    """A rollout's folder is named by local time, which may not be ours."""
    days = (time.gmtime(at + shift * 86400) for shift in (0, -1, 1))
    return [f"{sessions}/{time.strftime('%Y/%m/%d', day)}" for day in days]


def _home(process: AgentProcess) -> str:
    return os.path.realpath(process.config_dir or f"{process.home}/.codex")


def _folder(rules: LaunchRules, process: AgentProcess) -> str:
    return os.path.realpath(os.path.join(process.cwd, value_of(process.arguments, *rules.folder_options) or ""))


def _created_at(thread_id: str) -> float:
    """A thread's id is a UUID of version 7, which begins with the time."""
    return int(thread_id[:13].replace("-", ""), 16) / 1000


def _open_rollouts(pid: int) -> list[str]:
    paths: list[str] = []
    # The daemon may be a child too, but it has a process group of its own.
    for member in processes.family(pid, group=processes.group_of(pid) or -1):
        with contextlib.suppress(OSError, psutil.Error):
            paths += (file.path for file in psutil.Process(member.pid).open_files())
    return list(filter(_ROLLOUT.fullmatch, paths))


def _other_codexes(rules: LaunchRules, process: AgentProcess) -> list[AgentProcess]:
    """The other interactive Codexes that share its folder and its history."""
    pids = (each.pid for each in psutil.process_iter(["name"]) if each.info["name"] == "codex")
    found = (inspect(rules, pid, process.env) for pid in pids if not processes.descends_from(pid, process.pid))
    others = (other for other in found if other and not has_one_shot_subcommand(rules, other.arguments))
    place = _home(process), _folder(rules, process)
    return [other for other in others if (_home(other), _folder(rules, other)) == place]


def _made_at_startup(thread_id: str, process: AgentProcess, others: list[AgentProcess]) -> bool:
    """Whether `process` made the thread as it started. False if another Codex was starting at about that time."""
    created = _created_at(thread_id)
    loaded = re.findall(_THREAD_ID, " ".join(names_in(f"{_home(process)}/thread-writer-locks")))
    return (
        0 <= created - process.started < _MAX_STARTUP_S
        and not any(process.started <= _created_at(each) < created for each in loaded)
        and not any(process.started - 3 < other.started <= created for other in others)
    )
