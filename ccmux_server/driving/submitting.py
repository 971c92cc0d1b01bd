"""Gets a pasted prompt submitted exactly once: the text is never typed again, and Enter only while the box holds it."""

from collections.abc import Callable

from ccmux.errors import CcmuxError
from ccmux.states import State
from ccmux_server.agents.common.turns import gist
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.delivery import Delivery

_PASTE_SECONDS = 30.0
_ENTER_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0)
_COMMAND_SECONDS = (1.0, 4.0)
_CLEAR_SECONDS = 5.0
_BLINK = 0.7
_MOST_LINES = 2000
_NOT_SUBMITTED = "the prompt was not submitted, and may be in its input box; "


async def submit(seat: SessionControl, delivery: Delivery, note: Callable[[], None]) -> None:
    """Carries on from any stage. `note` gives the receipt to the keeper."""
    receipt = delivery.receipt
    if receipt.stage == "pasted":
        await (_see_paste(seat, delivery) if seat.has_box else _see_echo(seat))
        receipt.stage, receipt.shown = "entered", gist(seat.draft or "") if seat.has_box else ""
        note()
        seat.press(["Enter"])
    if receipt.stage == "entered":
        if seat.has_box:
            await _see_taken(seat, delivery)
        receipt.stage = "taken"
        note()


async def clear_draft(seat: SessionControl) -> None:
    """By editing keys: Ctrl-C would do it at once, but pressed twice it ends most agents."""
    lines = 0
    while (draft := seat.draft) and lines < _MOST_LINES:
        # The box may hold more lines than it shows, and they may all look alike.
        count = max(2 * draft.count("\n") + 1, lines) if seat.has_box else 1
        lines += count if seat.has_box else _MOST_LINES // 4
        seat.press(seat.habits.clear_line * count if seat.has_box else ("C-e", "C-u"))
        await seat.until(lambda: seat.draft != draft, _CLEAR_SECONDS if lines == count else 0.5)
        await seat.still(0.05, 0.5)
        seat.check_no_dialog()
    if seat.draft != "":
        raise CcmuxError(f"the draft in session {seat.name} cannot be cleared; see `ccmux attach {seat.name}`")


async def _see_echo(seat: SessionControl) -> None:
    picture = seat.picture
    if not await seat.until(lambda: True, _PASTE_SECONDS):
        raise CcmuxError(f"session {seat.name} is not reading its input; the text was not submitted")
    await seat.redrawn(picture, 0.3)
    seat.check_no_dialog(_NOT_SUBMITTED)


async def _see_paste(seat: SessionControl, delivery: Delivery) -> None:
    """Returns at a moment when Enter can only submit the paste."""
    while True:
        # A draft that is taller than the window leaves no box to read.
        shown = await seat.until(lambda: seat.draft != "" or not seat.resting, _PASTE_SECONDS)
        if shown and seat.draft is None and seat.resting:
            await seat.still(0.5, 5)
        seat.check_no_dialog(_NOT_SUBMITTED)
        if not shown or seat.state is State.UNKNOWN:
            raise CcmuxError(
                f"session {seat.name} does not show the text; {_NOT_SUBMITTED}see `ccmux read {seat.name}`"
            )
        if seat.fresh and seat.resting and seat.draft != "":
            break
        # Something else has set the agent to work, and a prompt would now be folded into that turn.
        await seat.changed(0.5)
    if _joined(seat.draft or "", delivery.text or ""):
        raise CcmuxError(f"someone is typing in session {seat.name}; {_NOT_SUBMITTED}add --replace to clear it")


def _joined(draft: str, text: str) -> bool:
    """Whether keys that were not drawn before the paste have put something in front of it."""
    shown, whole = gist(draft), "".join(text.split())
    return shown.find(whole[:40]) > 0 and shown[: shown.find(whole[:40]) + 40] not in whole


async def _see_taken(seat: SessionControl, delivery: Delivery) -> None:
    receipt = delivery.receipt

    def taken() -> bool:
        if seat.gone or seat.program.conversation.turns.since(receipt.mark):
            return True
        state, draft = seat.detector.reading.state, seat.draft
        return (
            state.busy or state is State.AWAITING_CONFIRMATION or draft == "" or bool(draft is None and receipt.shown)
        )

    for attempt, seconds in enumerate(_COMMAND_SECONDS if receipt.command else _ENTER_SECONDS):
        unmoved = seat.fresh and seat.resting and receipt.shown and gist(seat.draft or "") == receipt.shown
        if attempt and unmoved and seat.habits.repeat_enter:
            seat.press(["Enter"])
        if await seat.until(taken, seconds):
            # Some agents erase their box before each redraw, so only a box that stays away has taken anything.
            await seat.until(lambda: seat.gone or seat.draft is not None or not seat.resting, _BLINK)
            if taken():
                return
            await seat.until(lambda: taken() and seat.draft is not None, seconds)
    if receipt.command and gist(seat.draft or "") == receipt.shown:
        await clear_draft(seat)
        raise CcmuxError(f"session {seat.name} did not take that command; to send it as text, put a space before it")
    raise CcmuxError(f"session {seat.name} has not taken the prompt from its input box; see `ccmux read {seat.name}`")
