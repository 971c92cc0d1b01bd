"""Keeps a small record of each session on disk, so that it can be listed and resumed after a reboot."""

import contextlib
import os
import shutil

import msgspec
import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.files import write_atomically
from ccmux.base.paths import Paths
from ccmux.base.text import from_wire, to_wire
from ccmux.detect.registry import Registry
from ccmux.formats.stored import FORMAT, StoredSession, read_sessions
from ccmux.terminal.colours import Colours
from ccmux_server.agents.conversation import Conversation, SessionStart
from ccmux_server.agents.launchers import Launch
from ccmux_server.agents.resume import ResumePlan, fresh_command, resume_command
from ccmux_server.agents.variables import VariableSummary
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal

_WRITE_INTERVAL_S = 1.0


class SessionRecord(StoredSession, kw_only=True):
    """`info` is true as of event `seq`. `folder` is where the command was started, and `over` says that
    its end has been announced.
    """

    format: int = FORMAT
    seq: int = 0
    over: bool = False
    folder: str
    size: tuple[int, int] = limits.DEFAULT_SIZE
    forced_agent: str | None = None
    conversation: Conversation | None = None
    sent_ids: dict[str, bool] = msgspec.field(default_factory=dict)
    """The ids of the latest prompts that were typed, oldest first, and whether each is known to have been taken."""
    resumed_command: tuple[str, ...] | None = None
    """What `resume` last ran in place of `info.command`."""
    program: str | None = None
    """The file that was run."""
    variables: VariableSummary | None = None
    turn_was_cut: bool = False
    """Whether its agent was in a turn when the program ended."""
    prompted_at: float = 0.0
    unattended: bool = False
    """Whether its agent gets its own option not to ask. That is only ever so in a sandbox."""
    sandbox_number: int = 0
    """No other session of its sandbox has the same. The ids of its processes there follow from it."""
    users_folders: dict[str, str] = msgspec.field(default_factory=dict)
    """In a sandbox, the variables that said where the user keeps the agent's settings and login."""
    place_variables: dict[str, str] = msgspec.field(default_factory=dict)
    """The variables that say where agents keep their files. No other value from the environment is stored."""

    @property
    def start(self) -> SessionStart:
        return SessionStart(self._command, self.place_variables)

    @property
    def conversation_key(self) -> str | None:
        """The same for all sessions that have this conversation."""
        known = self.conversation or self.info  # after a crash, the events may have what the record lacks
        return f"{known.agent.casefold()} {known.session_id}" if known.agent and known.session_id else None

    def resume_plan(self, registry: Registry) -> ResumePlan:
        """How `resume` starts it again. It reads files."""
        # A shell that an agent has left is worth having back. A launcher is there only for its agent.
        was_launcher = not Launch(self._command).is_interactive_shell
        return self._plan(registry, self.info.agent or (self._conversations_agent if was_launcher else None))

    def resume_line(self, registry: Registry) -> str | None:
        """The shell command that continues the agent's conversation. It reads files."""
        if self._conversations_agent is None:
            return None
        plan = self._plan(registry, self._conversations_agent, even_one_shot=True)
        return plan.shell_line if plan.continues else None

    def command_for_another(self, registry: Registry) -> tuple[tuple[str, ...], str]:
        """The command and the folder of a new session like this one, in wire form. It reads files."""
        launch = Launch(
            [from_wire(word) for word in self.info.command],
            from_wire(self.folder),
            self.program and from_wire(self.program),
        )
        agent = self.conversation.agent if self.conversation else self.info.agent
        words, folder = fresh_command(registry, agent, launch, self.conversation)
        return tuple(map(to_wire, words)), to_wire(folder)

    @property
    def _command(self) -> tuple[str, ...]:
        return self.resumed_command or self.info.command

    @property
    def _conversations_agent(self) -> str | None:
        return self.conversation.agent if self.conversation and self.conversation.session_id else None

    def _plan(self, registry: Registry, agent: str | None, *, even_one_shot: bool = False) -> ResumePlan:
        conversation, usage = self.conversation, self.info.usage
        if conversation and conversation.variables is None and usage and usage.total:
            conversation = replace(conversation, begun=True)  # The first release stored neither field.
        return resume_command(
            registry,
            agent,
            [from_wire(word) for word in self._command],
            conversation,
            folder=from_wire(self.folder),
            program=self.program and from_wire(self.program),
            even_one_shot=even_one_shot,
        )


class HandoverState(msgspec.Struct, kw_only=True):
    """What the keeper holds for the next server, beside the screen. It never reaches the disk."""

    record: SessionRecord
    detector: bytes = b""
    sent: bytes = b""
    """The encoded `Receipts` of the latest turns."""
    sets_up: bool = False
    """Whether the program was started behind a set-up."""
    has_unsaved_turn: bool = False
    """Whether the agent has had a turn that could not be written to the disk."""
    ending: str | None = None
    """`kill` or `stop`, once ccmux itself is ending the program."""
    colours: Colours | None = None
    recording: tuple[str, float] | None = None
    """The file, and when it began on the monotonic clock."""


class SessionStore:
    def __init__(self, paths: Paths, problems: Problems) -> None:
        self._paths = paths
        self._problems = problems
        self._unwritten: dict[str, SessionRecord | None] = {}
        self._changed = Signal()
        self._rounds = 0
        self._writing = False
        self._pause = trio.CancelScope()

    def load(self) -> list[SessionRecord]:
        records, problems = read_sessions(self._paths, SessionRecord)
        self._problems.replace("stored", problems)
        return records

    def save(self, record: SessionRecord) -> None:
        self._unwritten[record.info.uid] = record
        self._changed.notify()

    def remove(self, uid: str) -> None:
        self._unwritten[uid] = None
        self._changed.notify()

    async def flush(self) -> None:
        """Returns once all that was saved so far is on disk, or has failed to get there."""
        if self._unwritten:
            self._pause.cancel()
        goal = self._rounds + self._writing + bool(self._unwritten)
        with trio.move_on_after(5):  # a hung disk must not hang the command
            await self._changed.until(lambda: self._rounds >= goal or "sessions" in self._problems)

    async def run(self) -> None:
        while True:
            await self._changed.until(lambda: self._unwritten)
            batch, self._unwritten, self._writing = self._unwritten, {}, True
            self._pause = trio.CancelScope()
            files = {uid: msgspec.json.encode(record) if record else None for uid, record in batch.items()}
            try:
                await trio.to_thread.run_sync(self._write, files, abandon_on_cancel=True)
            except OSError as error:
                self._unwritten = batch | self._unwritten
                self._problems.set(
                    "sessions",
                    f"cannot write to {self._paths.sessions}: {error.strerror}; sessions run on, but may not be"
                    " listed after a reboot",
                )
            else:
                self._problems.clear("sessions")
            self._rounds, self._writing = self._rounds + 1, False
            self._changed.notify()
            with self._pause:  # busy sessions share one write, unless someone is waiting for it
                await trio.sleep(_WRITE_INTERVAL_S)

    def _write(self, files: dict[str, bytes | None]) -> None:
        # Removals come first: they free the space that the rest may need.
        for uid, data in sorted(files.items(), key=lambda item: item[1] is not None):
            path = f"{self._paths.sessions}/{uid}.json"
            if data is not None:
                write_atomically(path, data, sync=True)
                continue
            shutil.rmtree(f"{self._paths.state}/scratch/{uid}", ignore_errors=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
