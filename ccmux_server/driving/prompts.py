"""Gets a prompt into a session exactly once: waits until it is ready, and after the paste presses Enter.

A prompt is `pasted`, then `entered`, then `taken`. The text is never typed again, and Enter is repeated only while the
input box still holds it.
"""

import math
import re
import time
from collections.abc import Callable

import trio

from ccmux.base.text import one_line
from ccmux.errors import BlockedByDialog, CcmuxError, SessionEnded, TurnFailed
from ccmux.states import State
from ccmux.terminal.keys import paste
from ccmux.terminal.modes import Modes
from ccmux.wire.driving import PROMPT_BYTES, TOO_LONG, Send, Steer, Turn, is_command
from ccmux_server.agents.turns import RecordedTurn, prompt_key
from ccmux_server.driving.control import SessionControl, Stopwatch
from ccmux_server.driving.receipts import Receipt
from ccmux_server.system import calls

# Enter would accept a completion of such a last word, or make a new line of the backslash.
_OPEN_ENDING = re.compile(r"(?:\\|(?:^|\s)[@$/#:]\S*)\Z")
_MODE_PREFIXES = ("!", "#", "&", "/")
_POLL_INTERVAL_S = 0.05
_KEY_ECHO_S = 0.3
_BOX_COVERED_S = 1.0
_AGENT_START_S = 3.0
_FIRST_REST_S = 0.5
"""Some agents draw a ready input box just before they ask whether to trust the folder."""
_UNWATCHED_TURN_REST_S = 5.0
"""A turn that nobody waits for holds up the next prompt only until the session has rested this long."""
_NOTHING_TYPED = "nothing was typed"
_PASTE_TIMEOUT_S = 30.0
_ENTER_WAITS_S = (1.0, 2.0, 4.0, 8.0, 15.0)
_COMMAND_ENTER_WAITS_S = (1.0, 4.0)
_CLEAR_TIMEOUT_S = 5.0
_BOX_REDRAW_S = 0.7
_MAX_CLEARED_LINES = 2000
_NOT_SUBMITTED = "the prompt was not submitted, and may be in its input box"


class AgentHasLeft(SessionEnded):
    """The session goes on, but without the agent that a prompt would be meant for."""


class Delivery:
    """One turn and its outcome. `text` and `before` (the lines before the prompt) do not outlast the server."""

    def __init__(self, receipt: Receipt, text: str | None = None, before: list[str] | None = None) -> None:
        self.receipt = receipt
        self.text = text
        self.before = before
        self.searched_rows: int | None = None
        """How much of the history `before` covers, if not all."""
        self.undrawn = ""
        """What a person typed together with the Enter."""
        self.text_is_read = False
        self.has_rules = False
        """Whether the program that works on it has an agent's rule file."""
        self.was_taken_over = False
        """Whether an earlier server began it."""
        self.is_late = False
        """Whether it was found only in the transcript, perhaps long after it began."""
        self.interrupt_key_at = -math.inf
        self.is_over = False
        """Whether its end has been decided. The `outcome` follows once the files have had their snapshot."""
        self.ended_with: Turn | CcmuxError | None = None
        self.recorded: RecordedTurn | None = None
        """What the transcript had of it at its end."""
        self.outcome: Turn | CcmuxError | None = None
        self.waiters = 0
        self.scope = trio.CancelScope()

    @property
    def unfinished(self) -> bool:
        """Following it has stopped while its command still had the terminal."""
        return isinstance(self.outcome, Turn) and not self.outcome.finished

    def result(self) -> Turn | None:
        if isinstance(self.outcome, CcmuxError):
            raise self.outcome.copy()
        return self.outcome


def clean_text(text: str) -> str:
    """`text` with no control characters but tabs and line feeds, and no blank line at either end."""
    if len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise CcmuxError(TOO_LONG)
    text = paste(text, Modes()).decode()
    if not text.strip():
        raise CcmuxError("the text is empty; give a prompt, or press a bare key with `ccmux keys`")
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    return text[start:].rstrip()


def escape_for_agent(text: str) -> str:
    """Adds spaces so that the agent takes `text` as written. A first `!` would run the rest in a shell, unasked."""
    before = " " if text.startswith(_MODE_PREFIXES) and not is_command(text) else ""
    after = " " if _OPEN_ENDING.search(text[-4096:]) else ""
    return before + text + after


async def wait_until_ready(
    control: SessionControl, earlier: Delivery | None, keyboard: trio.StrictFIFOLock, request: Send | Steer
) -> None:
    """Returns when the session can take a prompt. The caller must paste before its next `await`."""
    rested, covered = Stopwatch(), Stopwatch()
    name = control.name
    while True:
        if control.exited_agent and not request.shell:
            # The keys just before this may have started it again.
            if await control.wait_for(lambda: not control.exited_agent, _AGENT_START_S - control.seconds_since_key):
                continue
            raise AgentHasLeft(
                f"{control.exited_agent} has exited in session {name}; {_NOTHING_TYPED}", "agent_exited", session=name
            )
        control.check_present()
        control.check_no_dialog(_NOTHING_TYPED, BlockedByDialog)
        if control.state is State.UNKNOWN:
            raise control.error(f"the state of session {name} is unknown; {_NOTHING_TYPED}")
        rested_s = rested.seconds_true(control.resting)
        steering = isinstance(request, Steer) and control.state.busy
        settled = _can_steer(control, earlier) if steering else rested_s >= 0 and _settled(control, earlier, rested_s)
        if settled and control.caught_up and not keyboard.locked():
            draft = control.draft
            if covered.seconds_true(draft is None) >= _BOX_COVERED_S:
                if steering:
                    raise control.error(f"session {name} shows no input box while it works; {_NOTHING_TYPED}")
                raise control.error(
                    f"a menu or a view covers the input box of session {name}; {_NOTHING_TYPED}", "box_covered"
                )
            if draft == "":
                return
            if draft and not (request.replace or _was_refused(earlier, draft)):
                raise control.error(
                    f"session {name} has a draft in its input box ({one_line(draft, 40)})", "draft_in_box"
                )
            if draft:
                await clear_draft(control)
        await control.changed(_POLL_INTERVAL_S if rested_s >= 0 or steering else None)


def _was_refused(earlier: Delivery | None, draft: str) -> bool:
    """Whether the draft is only the last prompt that was sent, which an agent puts back when a hook has blocked it."""
    if earlier is None or not isinstance(earlier.outcome, TurnFailed):
        return False
    return prompt_key(draft) in (earlier.receipt.shown, earlier.receipt.mark.prompt)


def _can_steer(control: SessionControl, earlier: Delivery | None) -> bool:
    on_its_way = earlier and earlier.outcome is None and earlier.receipt.stage != "taken"
    return control.reading.state.busy and not on_its_way and control.seconds_since_key >= _KEY_ECHO_S


def _settled(control: SessionControl, earlier: Delivery | None, rested_s: float) -> bool:
    """An agent looks idle for a moment after it has taken a prompt, and a key may not have been drawn yet."""
    if control.checkout_is_taken:
        return False
    if earlier and earlier.outcome is None:
        is_unwatched = earlier.receipt.stage == "taken" and not earlier.waiters and not earlier.is_over
        return is_unwatched and rested_s >= _UNWATCHED_TURN_REST_S
    if control.transcript_behind and control.info.usage is None and rested_s < _UNWATCHED_TURN_REST_S:
        return False  # its past is still being read, and would count towards this turn's tokens
    if earlier is None and control.rules and time.time() - control.info.state_since < _FIRST_REST_S:
        return False
    return control.seconds_since_key >= _KEY_ECHO_S


def check_fits(control: SessionControl, text: str) -> None:
    most = calls.max_line_bytes()
    if control.kernel_edits_lines and max(map(len, text.encode().split(b"\n"))) > most:
        raise CcmuxError(f"session {control.name} would cut a line of over {most} bytes; send shorter lines")
    rules = control.driving_rules
    if "\n" in text and control.rules and not (control.bracketed_paste or rules.takes_line_feeds):
        raise CcmuxError(f"the agent in session {control.name} would take each line for a prompt; send one line")
    if rules.refused_prompts and (found := rules.refused_prompts.search(text)):
        raise CcmuxError(
            f"the agent in session {control.name} would take {one_line(found[0].strip(), 20)!r} for a command;"
            " begin the prompt with other words"
        )


async def submit(control: SessionControl, delivery: Delivery, save_receipt: Callable[[], None]) -> None:
    """Carries on from the receipt's stage. `save_receipt` gives it to the keeper."""
    receipt = delivery.receipt
    if receipt.stage == "pasted":
        await (_wait_for_paste(control, delivery) if control.has_input_box else _wait_for_echo(control))
        receipt.stage, receipt.shown = "entered", prompt_key(control.draft or "") if control.has_input_box else ""
        save_receipt()
        control.press(["Enter"])
    if receipt.stage == "entered":
        if control.has_input_box:
            await _wait_until_taken(control, delivery)
        receipt.stage = "taken"
        save_receipt()


async def submit_in_mid_turn(control: SessionControl, text: str) -> None:
    """Presses Enter after a paste into a busy session, where only the emptied box can show that it was taken."""
    if not control.has_input_box:
        await _wait_for_echo(control)
        control.press(["Enter"])
        return
    await control.until(lambda: control.draft or control.confirmation, _PASTE_TIMEOUT_S)
    shown = control.draft
    for seconds in _ENTER_WAITS_S if control.driving_rules.repeat_enter else (sum(_ENTER_WAITS_S),):
        control.check_no_dialog(_NOT_SUBMITTED)
        if not (shown and control.caught_up and control.draft == shown) or _follows_other_text(shown, text):
            break
        control.press(["Enter"])
        if await control.until(lambda: control.draft == "", seconds):
            return
    raise control.error(f"session {control.name} did not take the text; {_NOT_SUBMITTED}")


async def clear_draft(control: SessionControl) -> None:
    """Uses editing keys. Ctrl-C would do it at once, but pressed twice it ends most agents."""
    lines, keys = 0, control.driving_rules.clear_box
    if keys and control.draft:
        control.press(keys)
        await control.until(lambda: control.draft == "", _CLEAR_TIMEOUT_S)
        control.check_no_dialog(_NOTHING_TYPED, BlockedByDialog)
    while not keys and (draft := control.draft) and lines < _MAX_CLEARED_LINES:
        # The box may hold more lines than it shows, and they may all look alike.
        count = max(2 * draft.count("\n") + 1, lines) if control.has_input_box else 1
        lines += count if control.has_input_box else _MAX_CLEARED_LINES // 4
        control.press(control.driving_rules.clear_line * count if control.has_input_box else ("C-e", "C-u"))
        await control.until(lambda: control.draft != draft, _CLEAR_TIMEOUT_S if lines == count else 0.5)
        await control.wait_until_still(0.05, 0.5)
        control.check_no_dialog(_NOTHING_TYPED, BlockedByDialog)
    if control.draft != "":
        raise control.error(f"the draft in session {control.name} cannot be cleared", "needs_terminal")


async def free_input_box(control: SessionControl, *, draft: bool) -> None:
    """Presses nothing unless the obstacle is still there: Escape would also stop a turn, or refuse a dialog."""
    await control.until(lambda: True, _CLEAR_TIMEOUT_S)
    control.check_no_dialog()
    if not control.resting:
        return
    if draft:
        await clear_draft(control)
    elif control.draft is None:
        control.press(["Escape"])
        if not await control.until(lambda: control.draft is not None, _CLEAR_TIMEOUT_S):
            raise control.error(f"what covers the input box of session {control.name} stays open", "needs_terminal")


async def _wait_for_echo(control: SessionControl) -> None:
    lines = control.screen_lines
    if not await control.until(lambda: True, _PASTE_TIMEOUT_S):
        raise CcmuxError(f"session {control.name} is not reading its input; the text was not submitted")
    await control.redrawn(lines, 0.3)
    control.check_no_dialog(_NOT_SUBMITTED)


async def _wait_for_paste(control: SessionControl, delivery: Delivery) -> None:
    """Returns at a moment when Enter can only submit the paste."""
    if delivery.text is None and control.draft == "":
        # An earlier server pasted it, and may have died with the frame that showed it.
        await control.repaint()
    while True:
        # A draft that is taller than the window leaves no box to read.
        shown = await control.until(lambda: control.draft != "" or not control.resting, _PASTE_TIMEOUT_S)
        if shown and control.draft is None and control.resting:
            await control.wait_until_still(0.5, 5)
        control.check_present()
        control.check_no_dialog(_NOT_SUBMITTED)
        if not shown or control.state is State.UNKNOWN:
            raise control.error(f"session {control.name} does not show the text; {_NOT_SUBMITTED}")
        if control.caught_up and control.resting and control.draft != "":
            break
        # Something else has set the agent to work, and a prompt would now be folded into that turn.
        await control.changed(0.5)
    if _follows_other_text(control.draft or "", delivery.text or ""):
        raise control.error(f"someone is typing in session {control.name}; {_NOT_SUBMITTED}", "draft_in_box")


def _follows_other_text(draft: str, text: str) -> bool:
    """Whether keys that were not drawn before the paste have put something in front of it."""
    shown, whole = prompt_key(draft), "".join(text.split())
    return shown.find(whole[:40]) > 0 and shown[: shown.find(whole[:40]) + 40] not in whole


async def _wait_until_taken(control: SessionControl, delivery: Delivery) -> None:
    receipt = delivery.receipt

    def taken() -> bool:
        if control.gone or control.turns.since(receipt.mark):
            return True
        state, draft = control.reading.state, control.draft
        return (
            state.busy or state is State.AWAITING_CONFIRMATION or draft == "" or bool(draft is None and receipt.shown)
        )

    for attempt, seconds in enumerate(_COMMAND_ENTER_WAITS_S if receipt.command else _ENTER_WAITS_S):
        unmoved = (
            control.caught_up and control.resting and receipt.shown and prompt_key(control.draft or "") == receipt.shown
        )
        if attempt and unmoved and control.driving_rules.repeat_enter:
            control.press(["Enter"])
        if await control.until(taken, seconds):
            # Some agents erase their box before each redraw, so only a box that stays away has taken anything.
            await control.until(lambda: control.gone or control.draft is not None or not control.resting, _BOX_REDRAW_S)
            if taken():
                return
            await control.until(lambda: taken() and control.draft is not None, seconds)
    if receipt.command and prompt_key(control.draft or "") == receipt.shown:
        await clear_draft(control)
        raise CcmuxError(f"session {control.name} did not take that command; to send it as text, put a space before it")
    raise control.error(f"session {control.name} has not taken the prompt from its input box")
