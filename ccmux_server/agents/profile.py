"""`AgentProfile`, the only code that an agent may need, and the records that it works with."""

import os
import re
from typing import Any, NamedTuple

import psutil
from msgspec import Struct

from ccmux.base.text import from_wire, to_wire
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.arguments import Argument, split_program
from ccmux_server.agents.copies import ConversationCopy, ConversationMove
from ccmux_server.agents.files import read_part
from ccmux_server.agents.spent import Spent
from ccmux_server.agents.stored_files import StoredFile
from ccmux_server.agents.turns import TurnHistory, prompt_key
from ccmux_server.agents.usage import ConversationUsage
from ccmux_server.agents.variables import VariableSummary, summarise
from ccmux_server.system import processes

SESSION_ID = re.compile(r"\w[\w-]{0,127}", re.ASCII)
"""An id becomes part of a path and of a command line."""
_TRANSCRIPT_HEAD_BYTES = 1 << 20
_START_TIME_ERROR_S = 2.0
"""The kernel tells when a process started only roughly."""


class Launcher(Struct, frozen=True):
    """The first process of the agent's job, where that is not the agent itself."""

    argv: tuple[str, ...]
    cwd: str


class Conversation(Struct, frozen=True):
    """What is stored so that a conversation can be found again and resumed. Its strings are in wire form."""

    agent: str
    session_id: str | None = None
    transcript: str | None = None
    config_dir: str | None = None
    """The agent's config folder, if its environment named one."""
    argv: tuple[str, ...] = ()
    cwd: str | None = None
    """Where the agent ran, which is where it must be resumed."""
    pid: int | None = None
    model: str | None = None
    spent: Spent = {}
    """What this and the session's earlier conversations have used."""
    begun: bool = False
    """Whether its transcript has been seen to hold a message."""
    prompt_argument: str | None = None
    """The word of `argv` that the agent took as its first prompt."""
    launcher: Launcher | None = None
    variables: VariableSummary | None = None
    """Of the job's first process."""
    data_variables: dict[str, str | None] = {}
    """The values of the variables that move the agent's conversations. None for one that was not set."""
    before_import: Spent = {}
    """What the conversation that the session has imported had used by then. It is no part of the session's use."""


class AgentProcess(NamedTuple):
    pid: int
    started: float
    argv: tuple[str, ...]
    cwd: str
    home: str
    config_dir: str | None
    arguments: list[Argument]
    env: dict[str, str]
    shows_env: bool
    """False if `env` is only what is known of the environment from elsewhere."""
    inner_pid: int | None = None
    """Its pid inside its sandbox, if it has one."""

    @property
    def own_pid(self) -> int:
        """The number that its own files and hooks give."""
        return self.inner_pid or self.pid


def inspect(rules: LaunchRules, pid: int | None, known_env: dict[str, str] | None = None) -> AgentProcess | None:
    """`known_env` stands in for an environment that reads as empty, as on macOS once a program has set its title."""
    if pid is None:
        return None
    try:
        process = psutil.Process(pid)
        env, argv, cwd, started = process.environ(), process.cmdline(), process.cwd(), process.create_time()
    except (OSError, ValueError, psutil.Error):
        return None
    while argv and not argv[-1]:
        argv.pop()  # A program that sets its title pads it with empty words.
    shows_env, env = bool(env), env or known_env or {}
    config_dir = os.path.join(cwd, folder) if (folder := env.get(rules.config_variable or "")) else None
    _, arguments = split_program(rules, argv) or ([], [])
    home = env.get("HOME") or os.path.expanduser("~")
    inner_pid = None if (own := processes.own_id(pid)) == pid else own
    return AgentProcess(pid, started, tuple(argv), cwd, home, config_dir, arguments, env, shows_env, inner_pid)


def has_begun(rules: LaunchRules, transcript: str) -> bool:
    """Whether anything was said in the conversation. True if the rules do not say how to tell."""
    if rules.resume is None or (spoken := rules.resume.if_transcript_has) is None:
        return True
    data = read_part(transcript, _TRANSCRIPT_HEAD_BYTES)
    return len(data) == _TRANSCRIPT_HEAD_BYTES or bool(spoken.search(data.decode(errors="replace")))


class AgentProfile:
    """Reads the conversation of one run of an agent. This base class knows only what the process shows.

    To read the files of an agent named `pilot`, override `poll` in a `PilotProfile` in `agents/pilot.py`.
    """

    keeps_transcript = False
    """Whether the profile records turns, with their ends and answers."""
    counts_tokens = True
    """False if the agent's transcript does not have the tokens of its replies."""

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        self.agent = agent
        self.rules = rules
        self.turns = turns
        self.process: AgentProcess | None = None
        self.session_id: str | None = None
        self.transcript: str | None = None
        self.model: str | None = None
        self.cwd: str | None = None
        self.usage: ConversationUsage | None = None
        self.context_tokens: int | None = None
        self.context_window: int | None = None
        self.resets_at: float | None = None
        """When the usage limit that ended the latest turn ends."""
        self.behind = False
        """Whether the last poll left part of a file unread."""
        self.flushing = False
        """The agent has come to rest, and its last lines may not have reached its files yet."""
        self._saved = Conversation(agent)
        self._begun_id: str | None = None
        self._prompt_argument: str | None = None
        self._job: AgentProcess | None = None
        self._variables: VariableSummary | None = None

    @staticmethod
    def is_one_file(conversation: Conversation) -> bool:
        """Whether the conversation's transcript holds all of it, in a form that `copy` takes. It may read files."""
        return False

    @staticmethod
    def copy(transcript: bytes, move: ConversationMove) -> ConversationCopy | None:
        """A conversation with a new id that goes on from the transcript. Its earlier tokens do not count as its own."""
        return None

    @classmethod
    def first_prompt(cls, agent: str, transcript: StoredFile) -> str | None:
        """What the user first asked in a stored conversation. None if nothing was said in it."""
        return ""

    @property
    def follows_turns(self) -> bool:
        """Whether the next turn will be recorded."""
        return self.keeps_transcript

    def restore(self, saved: Conversation) -> None:
        self._saved, self.model = saved, saved.model
        self.cwd = saved.cwd and from_wire(saved.cwd)
        self._begun_id = saved.session_id if saved.begun else None
        self._prompt_argument = saved.prompt_argument
        if saved.session_id:
            self.open(saved.session_id, saved.transcript and from_wire(saved.transcript))

    def reopen(self, saved: Conversation) -> None:
        """For a reader that has no process to follow: opens the conversation, or finds the files that it has gained."""
        if self.session_id is None:
            self.restore(saved)

    def attach(self, process: AgentProcess) -> None:
        self.process = process
        self.cwd = self.cwd or process.cwd
        self.turns.process_started = max(self.turns.process_started, process.started - _START_TIME_ERROR_S)
        leader = processes.group_of(process.pid)
        self._job = inspect(self.rules, leader) if leader and processes.descends_from(process.pid, leader) else None
        first = self._job or process
        self._variables = summarise(first.env) if first.shows_env else None

    def open(self, session_id: str, transcript: str | None) -> None:
        self.session_id, self.transcript = session_id, transcript

    def poll(self) -> None:
        """Reads what is new in the agent's files."""

    def note_beginning(self) -> None:
        """Keeps what `resume` must know of how the conversation began. Call it after `poll`."""
        if self._begun_id != self.session_id and self.transcript and has_begun(self.rules, self.transcript):
            self._begun_id = self.session_id
        if self.process and self._prompt_argument is None:
            prompts = (turn.prompt for turn in self.turns.recorded if turn.at >= self.process.started)
            if first := next(filter(None, prompts), None):
                words = (word for word in self.process.argv[1:] if prompt_key(word) == prompt_key(first))
                self._prompt_argument = to_wire(next(words, ""))

    def hook(self, payload: dict[str, Any]) -> bool:
        """False if the hook call is not from this run of the agent."""
        return True

    @property
    def conversation(self) -> Conversation:
        process, saved, job = self.process, self._saved, self._job
        launcher = None if process else saved.launcher
        if process and job and job.pid != process.pid:
            launcher = Launcher(tuple(map(to_wire, job.argv)), to_wire(job.cwd))
        data_variables = saved.data_variables
        if process:
            values = ((name, process.env.get(name)) for name in self.rules.all_data_variables)
            data_variables = {name: value and to_wire(value) for name, value in values}
        return Conversation(
            self.agent,
            self.session_id,
            self.transcript and to_wire(self.transcript),
            (process.config_dir and to_wire(process.config_dir)) if process else saved.config_dir,
            tuple(map(to_wire, process.argv)) if process else saved.argv,
            self.cwd and to_wire(self.cwd),
            process.pid if process else saved.pid,
            self.model,
            begun=self.session_id is not None and self._begun_id == self.session_id,
            prompt_argument=self._prompt_argument,
            launcher=launcher,
            variables=self._variables if process else saved.variables,
            data_variables=data_variables,
        )
