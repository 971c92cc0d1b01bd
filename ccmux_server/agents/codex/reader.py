"""Finds the thread of one Codex process.

With `--no-daemon` the process holds its rollout open. Otherwise one daemon holds those of all Codexes, and no file says
whose each is. The only trace is the line that a Codex adds to the shared history at each prompt, so a thread is taken
only where that line can be no other's.
"""

import contextlib
import glob
import os
import re
import time

import msgspec
import psutil

from ccmux_server.agents.codex.rollout import Rollout, Thread, thread_of
from ccmux_server.agents.common.arguments import has_subcommand, positionals, split_program, value_of
from ccmux_server.agents.common.files import SLICE, Tail, Throttle, decode, names_in, status
from ccmux_server.agents.common.process import AgentProcess, inspect
from ccmux_server.agents.common.reader import ConversationReader
from ccmux_server.agents.common.turns import Turns, gist
from ccmux_server.agents.common.usage import ConversationUsage
from ccmux_server.system import processes

_THREAD_ID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
_ROLLOUT = re.compile(rf".*/rollout-[^/]*({_THREAD_ID})\.jsonl")
_PROMPT_SECONDS = 3
"""A prompt makes output, and so a poll. One that is older than this when it is first seen was typed elsewhere."""
_STARTUP_SECONDS = 30


class _Prompt(msgspec.Struct):
    session_id: str
    ts: float
    text: str = ""


_PROMPT = msgspec.json.Decoder(_Prompt)


class CodexReader(ConversationReader):
    def __init__(self, agent: str, turns: Turns) -> None:
        super().__init__(agent, turns)
        self._rollouts: list[Rollout] = []
        self._history: Tail | None = None
        self._prompts: list[_Prompt] = []
        self._threads: dict[str, Thread] = {}
        self._searches = Throttle()
        self._holds_rollouts = False

    def attach(self, process: AgentProcess) -> None:
        super().attach(process)
        self.cwd = _folder(process)
        self._holds_rollouts = "--no-daemon" in process.argv
        found = status(path := f"{_home(process)}/history.jsonl")
        self._history = Tail(path, max(0, found.st_size - (1 << 16)) if found else 0)
        words = _positionals(process)
        if not self.session_id and words[:1] == ["resume"] and (rollout := self._find("".join(words[1:2]))):
            self.open(words[1], rollout)

    def open(self, session_id: str, transcript: str | None) -> None:
        if transcript and transcript != self.transcript:
            super().open(session_id, transcript)
            self.ledger = ConversationUsage()
            self._rollouts = [Rollout(transcript, session_id, self.ledger, self.turns)]

    def poll(self) -> None:
        if self.process and self._history:
            lines, _ = self._history.read()
            self._prompts += filter(None, (decode(_PROMPT, line) for line in lines))
            earliest = max(time.time() - _PROMPT_SECONDS, self.process.started) - 1
            self._prompts = [
                each for each in self._prompts if each.ts > earliest and each.session_id != self.session_id
            ]
            due = self._searches.due()
            if due or self._prompts:
                self._search(self.process)
            if due:
                self._add_subagents(self.process)
        budget = SLICE
        for rollout in self._rollouts:
            budget = rollout.read(budget)
        self.behind = any(rollout.tail.behind for rollout in self._rollouts)
        # The history has a prompt just before its thread's rollout is made.
        self.flushing = any(prompt.ts > time.time() - 1.5 for prompt in self._prompts)
        model = self._rollouts[0].model if self._rollouts else None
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

    def _own_thread(self, process: AgentProcess, prompts: list[_Prompt], paths: dict[str, str]) -> str | None:
        here = [each for each in prompts if os.path.realpath(self._threads[paths[each.session_id]].cwd) == self.cwd]
        rivals = _rivals(process) if here else []
        own = {each.session_id for each in here if not rivals or _began_with(each.session_id, process, rivals)}
        if not own and (mark := self.turns.expected):
            own = {each.session_id for each in here if each.ts > mark.at - 1 and gist(each.text) == mark.prompt}
            own = {each for each in own if not any(_began_with(each, rival, [process]) for rival in rivals)}
        return own.pop() if len(own) == 1 else None

    def _find(self, thread_id: str) -> str | None:
        if self.process is None or not re.fullmatch(_THREAD_ID, thread_id):
            return None
        # Its folder is named by local time, which may not be ours.
        days = (time.gmtime(_born(thread_id) + shift * 86400) for shift in (0, -1, 1))
        for day in days:
            folder = f"{_home(self.process)}/sessions/{time.strftime('%Y/%m/%d', day)}"
            for path in glob.glob(f"{glob.escape(folder)}/rollout-*{thread_id}.jsonl"):
                if self._thread(path):
                    return path
        return None

    def _thread(self, path: str) -> Thread | None:
        if path not in self._threads and (thread := thread_of(path)):
            self._threads[path] = thread
        return self._threads.get(path)

    def _add_subagents(self, process: AgentProcess) -> None:
        if not (self.transcript and self.ledger):
            return
        known = {rollout.tail.path for rollout in self._rollouts}
        began = os.path.basename(self.transcript)[: len("rollout-2000-01-01T00-00-00")]
        today = f"{_home(process)}/sessions/{time.strftime('%Y/%m/%d')}"
        for folder in {os.path.dirname(self.transcript), today}:
            for name in names_in(folder):
                path = f"{folder}/{name}"
                if name >= began and path not in known and _ROLLOUT.fullmatch(path):
                    thread = self._thread(path)
                    if thread and thread.session_id == self.session_id != thread.id:
                        self._rollouts.append(Rollout(path, thread.id, self.ledger, Turns()))


def _home(process: AgentProcess) -> str:
    return os.path.realpath(process.config_dir or f"{process.home}/.codex")


def _positionals(process: AgentProcess) -> list[str]:
    found = split_program("codex", process.argv)
    return positionals(found[1]) if found else []


def _folder(process: AgentProcess) -> str:
    found = split_program("codex", process.argv)
    return os.path.realpath(os.path.join(process.cwd, (found and value_of(found[1], "-C", "--cd")) or ""))


def _born(thread_id: str) -> float:
    """A thread's id is a UUID of version 7, which begins with the time."""
    return int(thread_id[:13].replace("-", ""), 16) / 1000


def _open_rollouts(pid: int) -> list[str]:
    paths: list[str] = []
    # The daemon may be a child too, but it has a process group of its own.
    for member in processes.family(pid, group=processes.group_of(pid) or -1):
        with contextlib.suppress(OSError, psutil.Error):
            paths += (file.path for file in psutil.Process(member.pid).open_files())
    return list(filter(_ROLLOUT.fullmatch, paths))


def _rivals(process: AgentProcess) -> list[AgentProcess]:
    """The other interactive Codexes that share its folder and its history."""
    rivals = []
    for other in psutil.process_iter(["name"]):
        if other.info["name"] == "codex" and not processes.descends_from(other.pid, process.pid):
            rival = inspect("codex", other.pid)
            found = split_program("codex", rival.argv) if rival else None
            alike = rival is not None and (_home(rival), _folder(rival)) == (_home(process), _folder(process))
            if rival and alike and not (found and has_subcommand("codex", found[1])):
                rivals.append(rival)
    return rivals


def _began_with(thread_id: str, process: AgentProcess, rivals: list[AgentProcess]) -> bool:
    """A Codex makes a thread as it starts. This tells only if no rival was starting at about that time."""
    born = _born(thread_id)
    loaded = re.findall(_THREAD_ID, " ".join(names_in(f"{_home(process)}/thread-writer-locks")))
    return (
        0 <= born - process.started < _STARTUP_SECONDS
        and not any(process.started <= _born(other) < born for other in loaded)
        and not any(process.started - 3 < rival.started <= born for rival in rivals)
    )
