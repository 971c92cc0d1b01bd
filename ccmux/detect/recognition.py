"""Decides which agent a session runs, and when that agent has gone."""

from collections import deque
from collections.abc import Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from ccmux.detect.backoff import FailureBackoff
from ccmux.detect.commands import Command, command_of
from ccmux.detect.lines import OldLines, at_shell_prompt
from ccmux.detect.observations import Foreground
from ccmux.detect.registry import ProgramKind, Registry
from ccmux.terminal.frame import Frame

_SHELL_PROMPT_HOLD_S = 0.4
_ROWS_ABOVE_OWN_PROMPT = 2
_SEARCH_INTERVALS_S = (0.0,) * 8 + (0.1, 0.2, 0.5, 1.0, 2.0)
"""Searching a screen for every agent is slow, so it is done less and less often while one command prints."""


class Recognition(Struct, frozen=True):
    """`pids` runs from the agent's outermost launcher to its own process. It is empty if only the screen showed it."""

    name: str
    pids: tuple[int, ...] = ()

    def continues(self, other: "Recognition") -> bool:
        return self.name == other.name and (not other.pids or not set(self.pids).isdisjoint(other.pids))


class Recogniser:
    """Processes are believed before the screen, which may only show an agent's old output."""

    def __init__(self, registry: Registry, backoff: FailureBackoff) -> None:
        self.registry = registry
        self.recognition: Recognition | None = None
        self.commands: Sequence[Command] = ()
        """The foreground's processes; none until they have been looked at."""
        self.deadline: float | None = None
        """When a search that was put off is due; or when an agent counts as gone, if a shell's prompt stays."""
        self._searches, self._next_search = 0, -inf
        self._backoff = backoff
        self._shells: deque[int] = deque(maxlen=16)
        self._frame: Frame | None = None
        self._old = OldLines()

    @property
    def at_shell(self) -> bool:
        return bool(self.commands) and self.commands[0].is_interactive_shell

    def foreground(self, foreground: Foreground, now: float) -> bool:
        """Says whether the last foreground program has left the foreground. A shell that runs one does not count."""
        ended = (
            bool(self.commands) and not self.at_shell and self.commands[0].process.pid != foreground.processes[0].pid
        )
        before = self.commands
        commands = [command_of(process) for process in foreground.processes]
        leader = commands[0].process
        if commands[0].is_interactive_shell:
            # `(cd api && agent)` runs under a fork of the shell, which has its command line but never waits alone.
            if len(commands) > 1 and leader.parent in self._shells and leader.pid not in self._shells:
                commands[0] = replace(commands[0], launcher="shell")
            else:
                # While a shell has the terminal, its children are stopped or in the background.
                del commands[1:]
                if leader.pid not in self._shells:
                    self._shells.append(leader.pid)
        self.commands = commands
        if self.commands != before:
            self.reconsider(now, moved=ended)
        return ended

    def reconsider(self, now: float, *, moved: bool = False) -> None:
        was = self.recognition
        if was is None and moved:
            self._searches, self._next_search = 0, now
        if found := self._by_process(now):
            self.recognition, self.deadline = found, None
        elif was and self.commands and (was.pids or moved or not self._may_show(self.registry.get(was.name))):
            self._forget_agent()
        elif was and self.registry.get(was.name) is None:
            self.recognition = None
        if self.recognition is None and self._frame:
            self.recognition = self._by_screen(self._frame, now)

    def read(self, frame: Frame, now: float) -> None:
        self._frame = frame
        if self.recognition is None:
            self.recognition = self._by_screen(frame, now)
        elif not self.recognition.pids and (kind := self.registry.get(self.recognition.name)):
            left = at_shell_prompt(frame) and not self._is_own_prompt(kind, frame, now)
            self.deadline = (self.deadline or now + _SHELL_PROMPT_HOLD_S) if left else None

    def without_old_lines(self, frame: Frame) -> Frame:
        """`frame` less what earlier programs left on it, such as the last conversation's input box and id."""
        return self._old.blanked(frame)

    def forget_old_lines(self) -> None:
        self._old = OldLines()

    def command_entered(self) -> None:
        """What is on the screen when a shell gets its next command is not that command's output."""
        self._searches, self._next_search = 0, -inf
        if self._frame and self.recognition is None and (self.at_shell or at_shell_prompt(self._frame)):
            self._old.mark(self._frame, self._frame.cursor_row)

    def wake(self, now: float) -> None:
        if self.deadline is None or now < self.deadline:
            return
        self.deadline = None
        if self.recognition:
            self._forget_agent()
        elif self._frame:
            self.recognition = self._by_screen(self._frame, now)

    def _forget_agent(self) -> None:
        self.recognition = self.deadline = None
        if self._frame:
            written = max((row for row, line in enumerate(self._frame.lines) if line), default=0)
            self._old.mark(self._frame, max(self._frame.cursor_row, written))
        self._frame = None

    def _by_process(self, now: float) -> Recognition | None:
        """The outermost agent, since any agent below it runs as one of its tools."""
        hidden: set[int] = set()
        for command in self.commands:
            if command.process.parent not in hidden:
                for kind in self.registry:
                    if not command.installer and self._runs_as(kind, command, now):
                        return Recognition(kind.name, self._launcher_chain(kind, command, now))
            if command.is_viewer or command.process.parent in hidden:
                hidden.add(command.process.pid)
        return None

    def _launcher_chain(self, kind: ProgramKind, outer: Command, now: float) -> tuple[int, ...]:
        pids, below = [outer.process.pid], {outer.process.pid}
        for command in self.commands:
            if command.process.parent not in below:
                continue
            below.add(command.process.pid)
            if command.process.argv == outer.process.argv:
                continue  # a fork, most likely about to run a tool and end
            # A script may be the agent itself. If it only launches the agent, it hands its arguments straight on.
            same_arguments = command.process.parent == outer.process.pid and command.arguments == outer.arguments
            launches = outer.launcher in ("shell", "runner") or (outer.launcher == "interpreter" and same_arguments)
            # Until it runs its own program, any child has its parent's command line. Its exit is not the agent's.
            is_fork = command.process.argv == outer.process.argv
            if launches and not is_fork and self._runs_as(kind, command, now):
                outer, below = command, {command.process.pid}
                pids.append(command.process.pid)
        return tuple(pids)

    def _runs_as(self, kind: ProgramKind, command: Command, now: float) -> bool:
        return bool(self._backoff.attempt(kind.name, now, kind.runs_as, command))

    def _may_show(self, kind: ProgramKind | None) -> bool:
        if kind is None or not self.commands:
            return kind is not None
        if self.commands[0].is_viewer and (kind.exhaustive or len(self.commands[0].arguments) > 0):
            return False
        return not kind.exhaustive or any(command.may_draw for command in self.commands)

    def _by_screen(self, frame: Frame, now: float) -> Recognition | None:
        kinds = [kind for kind in self.registry if self._may_show(kind)]
        self.deadline = None
        if any(kind.exhaustive for kind in kinds) and (at_shell_prompt(frame) or not self._may_search(now)):
            kinds = [kind for kind in kinds if not kind.exhaustive]
        if not kinds:
            return None
        fresh = _cursor_row_alone(frame) if self.at_shell or at_shell_prompt(frame) else self.without_old_lines(frame)
        found = next((Recognition(kind.name) for kind in kinds if self._shows(kind, fresh, now)), None)
        if found:
            self.deadline = None
        return found

    def _is_own_prompt(self, kind: ProgramKind, frame: Frame, now: float) -> bool:
        """An agent's input may look like a shell's prompt. That row must then be part of what the agent is known by."""
        if not kind.exhaustive:
            return self._shows(kind, _cursor_row_alone(frame), now)
        above = range(frame.cursor_row - _ROWS_ABOVE_OWN_PROMPT, frame.cursor_row)
        with_prompt = _rows_alone(frame, range(above.start, above.stop + 1))
        return self._shows(kind, with_prompt, now) and not self._shows(kind, _rows_alone(frame, above), now)

    def _may_search(self, now: float) -> bool:
        if now < self._next_search:
            self.deadline = self._next_search
            return False
        self._next_search = now + _SEARCH_INTERVALS_S[min(self._searches, len(_SEARCH_INTERVALS_S) - 1)]
        self._searches += 1
        return True

    def _shows(self, kind: ProgramKind, frame: Frame, now: float) -> bool:
        processes = [command.process for command in self.commands]
        return bool(self._backoff.attempt(kind.name, now, kind.shows, frame, processes))


def _cursor_row_alone(frame: Frame) -> Frame:
    return _rows_alone(frame, range(frame.cursor_row, frame.cursor_row + 1))


def _rows_alone(frame: Frame, rows: range) -> Frame:
    lines = tuple(line if row in rows else "" for row, line in enumerate(frame.lines))
    return replace(frame, lines=lines, title="")
