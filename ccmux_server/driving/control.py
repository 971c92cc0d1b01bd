"""A session's program as someone at its keyboard has it: what it shows, its keys, and ways to wait for it."""

import contextlib
import os
import re
import termios
import time
from collections.abc import Callable, Sequence

import trio
from msgspec.structs import replace

from ccmux.detect.evidence.lines import at_prompt, at_shell_prompt, cursor_ends_text
from ccmux.detect.identify.registry import AgentKind
from ccmux.detect.screen_rules.regions import ScreenRegions
from ccmux.detect.screen_rules.styles import without_faint
from ccmux.errors import NeedsConfirmation, SessionEnded
from ccmux.events import Usage
from ccmux.rules.agent import AgentRules
from ccmux.rules.schema import DrivingRules
from ccmux.states import State
from ccmux.terminal.keys import encode_keys
from ccmux_server.sessions.session import Session

_LINE_PROGRAM = DrivingRules(interrupt=("C-c",), not_answer=None)
_AFTER_PROMPT = re.compile(r"[$#%>❯›»] (?P<draft>\s*\S.*)")
_RESTING = (State.IDLE, State.ERROR)


class SessionControl:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.program = session.running()
        self.detector = self.program.detector
        self._departures = self.detector.departures

    @property
    def name(self) -> str:
        return self.session.name

    @property
    def state(self) -> State:
        """As subscribers have been told."""
        return self.session.info.state

    @property
    def rules(self) -> AgentRules | None:
        """None for a shell, a tool or any other program that takes lines."""
        kind = self.session.services.rules.registry.get(self.detector.agent or "")
        return kind.rules if isinstance(kind, AgentKind) else None

    @property
    def habits(self) -> DrivingRules:
        return rules.driving if (rules := self.rules) else _LINE_PROGRAM

    @property
    def has_box(self) -> bool:
        return bool((rules := self.rules) and rules.draft)

    @property
    def fresh(self) -> bool:
        """The program has been given all its input, and the detector has read all its output."""
        return not (self.program.monitor.behind or self.program.pty.unwritten)

    @property
    def since_a_key(self) -> float:
        return time.monotonic() - self.detector.typed_at

    @property
    def resting(self) -> bool:
        return self.state in _RESTING and self.detector.reading.state in _RESTING

    @property
    def gone(self) -> bool:
        """Also if only the agent has left: what was meant for it must not reach the shell that ran it."""
        return self.session.program is not self.program or self.detector.departures != self._departures

    @property
    def draft(self) -> str | None:
        """What has been typed and not submitted. None while something covers an agent's input box."""
        if self.has_box:
            return self.detector.reading.draft
        frame = self.session.terminal.frame()
        if self.detector.reading.source not in ("heuristic", "screen") or not cursor_ends_text(frame):
            return ""
        if at_shell_prompt(frame) or at_prompt(replace(frame, bracketed_paste=False)):
            line = without_faint(frame.lines[frame.cursor_row], frame.runs(frame.cursor_row))
            # After a gap comes a prompt's right-hand part.
            return line[len(frame.before_cursor) :].partition("  ")[0]
        found = _AFTER_PROMPT.search(frame.before_cursor)
        return found["draft"] if found else ""

    @property
    def picture(self) -> list[str]:
        return self.session.terminal.screen.lines()

    @property
    def foreground(self) -> int | None:
        """The process group that has the terminal."""
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(self.program.pty.master)
        return None

    @property
    def shows_prompt(self) -> bool:
        """Whether a program that takes lines waits for one, by its looks or by its tool's rules."""
        frame = self.session.terminal.frame()
        return at_prompt(frame) or (
            self.resting and self.detector.reading.source == "screen" and cursor_ends_text(frame)
        )

    @property
    def runs_a_command(self) -> bool:
        """Whether a shell has given the terminal to a program that shows no prompt."""
        return self.foreground not in (None, self.program.pid) and not self.shows_prompt

    @property
    def kernel_edits_lines(self) -> bool:
        with contextlib.suppress(termios.error):
            return bool(termios.tcgetattr(self.program.pty.master)[3] & termios.ICANON)
        return False

    @property
    def spent(self) -> tuple[str | None, Usage]:
        """The conversation's id, and its tokens so far."""
        watch = self.program.conversation
        known = watch.conversation
        return known.session_id if known else None, sum(watch.usage_by_model.values(), Usage())

    def lines_above_input(self) -> list[str]:
        """The history and the screen, down to an agent's input box or a program's prompt."""
        terminal, rules = self.session.terminal, self.rules
        frame = terminal.frame()
        lines = terminal.text(history=not frame.alternate, join=True).split("\n")
        top = used = max((row + 1 for row, line in enumerate(frame.lines) if line), default=0)
        if rules and rules.draft and (box := ScreenRegions(frame, rules.regions).rows(rules.draft.within)) is not None:
            top = box.start
        elif not rules and cursor_ends_text(frame):
            top = frame.cursor_row
        below = sum(row == used - 1 or not terminal.screen.row(row).wrapped for row in range(top, used))
        del lines[max(len(lines) - below, 0) :]
        while lines and not lines[-1]:
            lines.pop()
        return lines

    def type(self, data: bytes) -> None:
        self.check_present()
        self.program.type(data)

    def press(self, keys: Sequence[str]) -> None:
        self.type(encode_keys(keys, self.session.terminal.modes))

    def check_present(self) -> None:
        if self.session.program is not self.program or self.program.pty.master < 0:
            raise SessionEnded(f"session {self.name} has ended; `ccmux resume {self.name}` starts it again")
        if self.gone:
            raise SessionEnded(f"the agent in session {self.name} has exited; see `ccmux read {self.name}`")

    def check_no_dialog(self, outcome: str = "") -> None:
        """`outcome` ends in a space, and says what has become of the prompt."""
        if (asked := self.detector.confirmation) is None or self.state is not State.AWAITING_CONFIRMATION:
            return
        about = self.session.info.description or asked.question or asked.kind
        mend = f"`ccmux answer {self.name} OPTION`" if asked.kind == "question" else f"`ccmux approve {self.name}`"
        raise NeedsConfirmation(
            f"session {self.name} needs confirmation ({about}); {outcome}use {mend} or `ccmux deny {self.name}`"
        )

    async def changed(self, within: float | None = None) -> None:
        with contextlib.nullcontext() if within is None else trio.move_on_after(max(within, 0)):
            await self.session.changed.wait()

    async def until(self, holds: Callable[[], object], within: float) -> bool:
        """Whether it came to hold in time. It is asked only about a screen that the detector has read."""
        with trio.move_on_after(max(within, 0)):
            while not (self.fresh and holds()):
                self.check_present()
                await self.changed(None if self.fresh else 0.02)
            return True
        return False

    async def still(self, seconds: float, within: float) -> None:
        """Returns once the screen has not changed for so long."""
        with trio.move_on_after(within):
            while await self.redrawn(self.picture, seconds):
                pass

    async def redrawn(self, picture: list[str], within: float) -> bool:
        return await self.until(lambda: self.picture != picture, within)


class Stopwatch:
    """How long something has held."""

    def __init__(self) -> None:
        self._since: float | None = None

    def held(self, holds: object) -> float:
        """Less than zero if it does not hold."""
        if not holds:
            self._since = None
            return -1.0
        if self._since is None:
            self._since = time.monotonic()
        return time.monotonic() - self._since
