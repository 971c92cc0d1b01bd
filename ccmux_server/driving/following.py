"""Follows a submitted prompt to the end of its turn: by the agent's own record if it keeps one, else by the screen."""

import time

from ccmux.base.text import one_line, to_wire
from ccmux.detect.evidence.lines import at_prompt
from ccmux.detect.evidence.reading import SAYS_SO
from ccmux.errors import CcmuxError, TurnFailed
from ccmux.events import Usage
from ccmux.rules.pattern import PatternTimeout
from ccmux.states import State
from ccmux.wire.messages.driving import Turn
from ccmux_server.agents.common import turns
from ccmux_server.driving.control import SessionControl, Stopwatch
from ccmux_server.driving.delivery import Delivery, Receipt
from ccmux_server.driving.scraping import scrape

_GLANCE = 0.1
_STATE_LAG = 2.0
"""How long a turn that has ended waits for the state to say so. The agent may be at its next one already."""
_BLIND = 10.0

# How long a rest must last to be the end of a turn that no record has ended.
_SURELY, _LIKELY, _PERHAPS, _DESPITE_A_RECORD = 0.3, 1.2, 3.0, 10.0
_KEEP_RECORDS = ("claude", "codex")


async def follow(seat: SessionControl, delivery: Delivery) -> Turn:
    receipt, conversation = delivery.receipt, seat.program.conversation
    ended, rested, blind = Stopwatch(), Stopwatch(), Stopwatch()
    worked, picture = False, seat.picture
    while True:
        turn = conversation.turns.since(receipt.mark)
        for_ended = ended.held(turn and turn.finished)
        if turn and turn.finished and (seat.resting or seat.gone or for_ended >= _STATE_LAG):
            return _recorded(seat, receipt, turn)
        seat.check_present()
        worked |= seat.state.busy
        pending = bool(turn and turn.subagents and not receipt.interrupted)
        needed = (
            _rest_needed(seat, receipt, worked=worked, recorded=turn is not None)
            if seat.resting and not pending
            else None
        )
        if needed is not None and not seat.rules:  # an agent's screen may move while it rests
            was, picture = picture, seat.picture
            rested.held(picture == was)
        if (for_rested := rested.held(needed is not None)) >= (needed or 0) and seat.fresh:
            shown = _shown(seat, delivery, time.time() - for_rested)
            # An agent can empty its box, and then be slow to show the prompt or that it is busy.
            unproven = receipt.shown and not (worked or receipt.command or (shown.answer and shown.complete))
            if not unproven or for_rested >= _DESPITE_A_RECORD:
                return shown
            await seat.changed(_LIKELY)
            continue
        if (for_blind := blind.held(turn is None and seat.state is State.UNKNOWN)) >= _BLIND:
            raise CcmuxError(f"the state of session {seat.name} has become unknown; see `ccmux read {seat.name}`")
        await seat.changed(_GLANCE if max(for_ended, for_rested, for_blind) >= 0 else None)


def _rest_needed(seat: SessionControl, receipt: Receipt, *, worked: bool, recorded: bool) -> float | None:
    """None if this rest is only a pause, as of a command that prints nothing."""
    if receipt.interrupted:
        return _SURELY
    if receipt.command:
        return _DESPITE_A_RECORD if worked and recorded else _LIKELY
    if seat.detector.agent in _KEEP_RECORDS and not receipt.prompt_line:
        return _DESPITE_A_RECORD if seat.spent[0] else _PERHAPS
    if seat.rules or seat.state is State.ERROR or seat.detector.reading.confidence >= SAYS_SO:
        return _SURELY if worked else _LIKELY
    frame = seat.session.terminal.frame()
    if receipt.prompt_line and frame.before_cursor.endswith(receipt.prompt_line):
        return _SURELY
    if at_prompt(frame):
        return _LIKELY if seat.foreground == receipt.foreground else _PERHAPS
    if seat.detector.reading.source == "screen":
        return _SURELY if worked else _LIKELY
    if frame.alternate or not receipt.prompt_line:
        return _LIKELY if worked else _PERHAPS
    return None


def _recorded(seat: SessionControl, receipt: Receipt, turn: turns.RecordedTurn) -> Turn:
    _check(seat, turn.outcome, turn.answer)
    return Turn(
        session=seat.name,
        uid=seat.session.uid,
        finished=True,
        answer=to_wire(turn.answer),
        complete=True,
        usage=_usage(seat, receipt),
        duration=_duration(receipt, turn.ended_at or turn.at),
    )


def _shown(seat: SessionControl, delivery: Delivery, ended_at: float) -> Turn:
    receipt, frame = delivery.receipt, seat.session.terminal.frame()
    failed = seat.state is State.ERROR
    _check(seat, "interrupted" if receipt.interrupted else "error" if failed else "done", seat.session.info.description)
    if receipt.shown and turns.gist(seat.draft or "") == receipt.shown:
        raise CcmuxError(f"the prompt is back in the input box of session {seat.name}; see `ccmux read {seat.name}`")
    after = seat.lines_above_input()
    if receipt.prompt_line and not seat.has_box and frame.before_cursor.endswith(receipt.prompt_line):
        # Output with no line feed at its end has the next prompt after it.
        last = seat.session.terminal.text(join=True).rpartition("\n")[2]
        after += filter(None, [last.rpartition(receipt.prompt_line.rstrip())[0]])
    text = delivery.text or receipt.mark.prompt
    try:
        answer, whole = scrape(
            delivery.before, after, text, receipt.prompt_line, seat.habits, history=not frame.alternate
        )
    except PatternTimeout:
        answer, whole = "\n".join(after[-len(frame.lines) :]), False
    # Where the prompt has not come back, the program may have more to say.
    back = seat.draft is not None if seat.has_box else at_prompt(frame) and seat.foreground == receipt.foreground
    return Turn(
        session=seat.name,
        uid=seat.session.uid,
        finished=True,
        answer=answer,
        complete=whole and (back or (not seat.has_box and seat.detector.reading.source == "screen")),
        duration=_duration(receipt, ended_at),
    )


def _check(seat: SessionControl, outcome: turns.Outcome | None, error: str) -> None:
    if outcome == "error":
        cause = f" ({one_line(error, 300)})" if error else ""
        raise TurnFailed(f"the turn of session {seat.name} ended in an error{cause}; see `ccmux read {seat.name}`")
    if outcome == "interrupted":
        raise CcmuxError(f"the turn of session {seat.name} was interrupted, and has no answer; send another prompt")


def _usage(seat: SessionControl, receipt: Receipt) -> Usage | None:
    session_id, now = seat.spent
    if receipt.usage is None or not now.total:
        return None
    if session_id == receipt.session_id:
        return now - receipt.usage
    # An agent may name its conversation only at a prompt. That is a new one, unless it has earlier turns.
    earlier = any(turn.at < receipt.mark.at for turn in seat.program.conversation.turns.latest)
    return None if earlier and receipt.session_id is None else now


def _duration(receipt: Receipt, ended_at: float) -> float:
    return round(max(ended_at - receipt.mark.at, 0.0), 3)
