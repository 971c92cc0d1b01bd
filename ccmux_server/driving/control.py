"""Types into a session and reads its screen, for `send`, `approve` and the like.

The rest of this folder reaches a session only through `SessionControl`.
"""

import contextlib
import os
import re
import termios
import time
from collections.abc import Callable, Iterator, Sequence

import trio
from msgspec.structs import replace

from ccmux.detect.lines import at_prompt, at_shell_prompt, cursor_ends_text
from ccmux.detect.reading import Reading
from ccmux.detect.regions import ScreenRegions
from ccmux.detect.requests import FoundRequest
from ccmux.detect.styles import without_faint
from ccmux.errors import CcmuxError, NeedsConfirmation, SessionEnded
from ccmux.events import Confirmation, SessionEvent, SessionInfo, Usage
from ccmux.rules.agent import AgentRules
from ccmux.rules.schema import DrivingRules
from ccmux.states import State
from ccmux.terminal.frame import Frame
from ccmux.terminal.keys import encode_keys, paste
from ccmux.wire.driving import can_approve
from ccmux_server.checkouts.checkout import Checkout
from ccmux_server.sessions.session import Session
from ccmux_server.system.processes import group_of

_LINE_PROGRAM_RULES = DrivingRules(interrupt=("C-c",), not_answer=None)
_AFTER_PROMPT = re.compile(r"[$#%>❯›»] (?P<draft>\s*\S.*)")
_INPUT_POLL_S = 0.02
_READ_FILES_TIMEOUT_S = 5.0
_RESTING = (State.IDLE, State.ERROR)


class SessionControl:
    """Made for one request, and tied to the program and the agent that run at that moment."""

    def __init__(self, session: Session, who: str, checkout: Checkout | None = None) -> None:
        self.who = who
        self._checkout = checkout
        self._session = session
        self._program = session.running_program()
        self._detector = self._program.detector
        self._conversation = self._program.conversation
        self._departures = self._detector.departures
        self.uid = session.uid
        self.pid = self._program.pid
        self.turns = self._conversation.turns
        """Those that the agent's hooks and transcript tell of."""

    @property
    def name(self) -> str:
        return self._session.name

    @property
    def info(self) -> SessionInfo:
        """What subscribers have been told. `reading` and `confirmation` may be ahead of it."""
        return self._session.info

    @property
    def state(self) -> State:
        return self.info.state

    @property
    def reading(self) -> Reading:
        return self._detector.reading

    @property
    def confirmation(self) -> Confirmation | None:
        return self._detector.confirmation

    @property
    def request(self) -> FoundRequest:
        return self._detector.request

    @property
    def rules(self) -> AgentRules | None:
        """None for a shell, a tool or any other program that takes lines."""
        return self._session.agent_rules

    @property
    def driving_rules(self) -> DrivingRules:
        return rules.driving if (rules := self.rules) else _LINE_PROGRAM_RULES

    @property
    def has_input_box(self) -> bool:
        return bool((rules := self.rules) and rules.draft)

    @property
    def caught_up(self) -> bool:
        """The program has been given all its input, and the detector has read all its output."""
        self._program.read_waiting()
        return not (self._program.scheduler.behind or self._program.pty.unwritten or self._program.gate.holds_input)

    @property
    def seconds_since_key(self) -> float:
        return trio.current_time() - self._detector.typed_at

    @property
    def is_settling(self) -> bool:
        return self._session.is_settling

    @property
    def resting(self) -> bool:
        return self.state in _RESTING and self.reading.state in _RESTING

    @property
    def checkout_is_taken(self) -> bool:
        """Whether a check, a merge, an undo or a removal has the agent's folder alone, so that no turn may begin."""
        return bool(self.rules and self._checkout and self._checkout.lease)

    @property
    def gone(self) -> bool:
        """True too if only the agent has exited: its prompt must not reach the shell that ran it."""
        return self._session.program is not self._program or self._detector.departures != self._departures

    @property
    def exited_agent(self) -> str | None:
        """The agent that ran here earlier, unless an agent has the terminal now."""
        if self.rules and self._detector.sees_agent:
            return None
        return self._detector.exited_agent or self.info.exited_agent

    @property
    def agent_has_terminal(self) -> bool:
        """Asks the kernel. The detector learns of an exit a moment late, and the input box may stay on the screen."""
        pid, foreground = self._detector.agent_pid, self.foreground
        if not self.rules or pid is None or foreground is None:
            return True
        # Under `sudo` or `script`, an agent has a terminal and a group of its own.
        group = group_of(pid)
        return group is not None and foreground in (group, group_of(self._detector.foreground_pid or pid))

    @property
    def draft(self) -> str | None:
        """What has been typed and not submitted. None while something covers an agent's input box."""
        if self.has_input_box:
            return self.reading.draft
        frame = self.frame()
        if self.reading.source not in ("heuristic", "screen") or not cursor_ends_text(frame):
            return ""
        if at_shell_prompt(frame) or at_prompt(replace(frame, bracketed_paste=False)):
            line = without_faint(frame.lines[frame.cursor_row], frame.runs(frame.cursor_row))
            # After a gap comes a prompt's right-hand part.
            return line[len(frame.before_cursor) :].partition("  ")[0]
        found = _AFTER_PROMPT.search(frame.before_cursor)
        return found["draft"] if found else ""

    @property
    def screen_lines(self) -> list[str]:
        return self._session.terminal.screen.lines()

    @property
    def foreground(self) -> int | None:
        """The process group that has the terminal."""
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(self._program.pty.master)
        return None

    @property
    def shows_prompt(self) -> bool:
        """Whether a program that takes lines waits for one, by its looks or by its tool's rules."""
        frame = self.frame()
        return at_prompt(frame) or (self.resting and self.reading.source == "screen" and cursor_ends_text(frame))

    @property
    def runs_a_command(self) -> bool:
        """Whether a shell has given the terminal to a program that shows no prompt."""
        return self.foreground not in (None, self.pid) and not self.shows_prompt

    @property
    def kernel_edits_lines(self) -> bool:
        with contextlib.suppress(termios.error):
            return bool(termios.tcgetattr(self._program.pty.master)[3] & termios.ICANON)
        return False

    @property
    def conversation_usage(self) -> tuple[str | None, Usage]:
        """The conversation's id, and its tokens so far."""
        known = self._conversation.conversation
        return known.session_id if known else None, sum(self._conversation.usage_by_model.values(), Usage())

    @property
    def keeps_transcript(self) -> bool:
        return self._conversation.keeps_transcript

    @property
    def transcript_behind(self) -> bool:
        return self._conversation.behind

    @property
    def bracketed_paste(self) -> bool:
        return self._session.terminal.modes.bracketed_paste

    @property
    def sent_ids(self) -> dict[str, bool]:
        return self._session.record.sent_ids

    def schedule_poll(self) -> None:
        """Has the agent's files read again, although it has printed nothing."""
        self._program.schedule_poll()

    async def read_agent_files(self) -> None:
        """Returns once the detector knows all that the agent's hooks and transcript have said so far."""
        with trio.move_on_after(_READ_FILES_TIMEOUT_S):
            await self._program.poller.wait_for_fresh_poll()
            await self.until(lambda: True, _READ_FILES_TIMEOUT_S)

    def wake_waiters(self) -> None:
        self._session.changed.notify()

    def publish(self, event: SessionEvent) -> None:
        self._session.publish(event)

    @contextlib.contextmanager
    def interrupting(self) -> Iterator[None]:
        self._session.interrupting = True
        try:
            yield
        finally:
            self._session.interrupting = False

    def offer_reason(self, prompt: str | None) -> None:
        self._session.reason_for_task = prompt

    @property
    def reason_is_on_offer(self) -> bool:
        return self._session.reason_for_task is not None

    def note_prompt(self) -> None:
        self._session.note_prompt(time.time())

    def mark_seen(self) -> None:
        self._session.mark_seen()

    def frame(self) -> Frame:
        return self._session.terminal.frame()

    def last_line(self) -> str:
        return self._session.terminal.text(join=True).rpartition("\n")[2]

    def lines_above_input(self, history_rows: int | None = None) -> list[str]:
        """The history, or its last rows, and the screen, down to an agent's input box or a program's prompt."""
        terminal, rules = self._session.terminal, self.rules
        frame = terminal.frame()
        if history_rows is None or frame.alternate:
            lines = terminal.text(history=not frame.alternate, join=True).split("\n")
        else:
            lines = "\n".join(terminal.joined_lines(history_rows)).rstrip("\n").split("\n")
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

    def paste(self, text: str) -> None:
        self.check_can_type()
        lines, modes = text.splitlines(keepends=True), self._session.terminal.modes
        count = self.driving_rules.paste_lines or len(lines) or 1
        pieces = ["".join(lines[start : start + count]) for start in range(0, len(lines), count)] or [text]
        self._program.type(b"".join(paste(piece, modes) for piece in pieces))

    def press(self, keys: Sequence[str]) -> None:
        self.check_can_type()
        self._program.type(encode_keys(keys, self._session.terminal.modes))

    async def repaint(self) -> None:
        await self._program.repaint()

    def error(self, cause: str, problem: str = "see_screen") -> CcmuxError:
        return CcmuxError(cause, problem, session=self.name)

    def check_present(self) -> None:
        if self._session.program is not self._program or self._program.pty.master < 0:
            raise SessionEnded(f"session {self.name} has ended", "session_ended", session=self.name)
        if self.gone:
            raise self._agent_exited()

    def check_can_type(self) -> None:
        self.check_present()
        if not self.agent_has_terminal:
            raise self._agent_exited()

    def _agent_exited(self) -> SessionEnded:
        return SessionEnded(f"the agent in session {self.name} has exited", "see_screen", session=self.name)

    def check_no_dialog(self, outcome: str = "", error: type[NeedsConfirmation] = NeedsConfirmation) -> None:
        """`outcome` says what has become of the prompt."""
        if (asked := self.confirmation) is None or self.state is not State.AWAITING_CONFIRMATION:
            return
        about = self.info.description or asked.question or asked.kind
        cause = "; ".join(filter(None, (f"session {self.name} needs confirmation ({about})", outcome)))
        raise error(cause, self._dialog_problem(asked), session=self.name)

    def _dialog_problem(self, asked: Confirmation) -> str:
        """Names the ways in which the dialog can be answered."""
        dialog = self.reading.dialog
        if self.rules and not asked.options and asked.kind != "other":  # it has been announced, and is yet to be drawn
            return "dialog_to_answer" if asked.kind == "question" else "dialog_to_approve"
        if not (dialog and any(dialog.keys)):
            return "dialog_to_dismiss" if dialog and dialog.dismiss else "dialog_unreadable"
        if not (dialog.dismiss or any(option.role == "no" for option in asked.options)):
            return "dialog_to_choose"
        return "dialog_to_approve" if can_approve(asked) else "dialog_to_answer"

    async def changed(self, within: float | None = None) -> None:
        with contextlib.nullcontext() if within is None else trio.move_on_after(max(within, 0)):
            await self._session.changed.wait()

    async def wait_for(self, holds: Callable[[], object], within: float) -> bool:
        """Like `until`, but asks after every change, and does not raise if the agent is gone."""
        with trio.move_on_after(max(within, 0)):
            await self._session.changed.until(holds)
            return True
        return False

    async def until(self, holds: Callable[[], object], within: float) -> bool:
        """Whether `holds()` became true in time. It is asked only about a screen that the detector has read."""
        with trio.move_on_after(max(within, 0)):
            while not (self.caught_up and holds()):
                self.check_present()
                await self.changed(None if self.caught_up else _INPUT_POLL_S)
            return True
        return False

    async def wait_until_still(self, seconds: float, within: float) -> None:
        """Returns once the screen has not changed for so long."""
        with trio.move_on_after(within):
            while await self.redrawn(self.screen_lines, seconds):
                pass

    async def redrawn(self, earlier_lines: list[str], within: float) -> bool:
        return await self.until(lambda: self.screen_lines != earlier_lines, within)


class Stopwatch:
    """Measures how long a condition has been true without a break."""

    def __init__(self) -> None:
        self._since: float | None = None

    def seconds_true(self, holds: object) -> float:
        """Less than zero while the condition is false."""
        if not holds:
            self._since = None
            return -1.0
        if self._since is None:
            self._since = trio.current_time()
        return trio.current_time() - self._since
