"""Decides when a turn has ended, and how: by the agent's transcript if it has one, else by the screen."""

import re
import time
from collections.abc import Callable

import trio

from ccmux.base.text import one_line, to_wire
from ccmux.detect.lines import at_prompt
from ccmux.detect.reading import SELF_REPORT_CONFIDENCE
from ccmux.detect.unknown_screen import STILL_S
from ccmux.errors import CcmuxError, TurnFailed
from ccmux.events import Usage
from ccmux.rules.pattern import PatternTimeout
from ccmux.states import State
from ccmux.wire.driving import Turn
from ccmux_server.agents.turns import Outcome, RecordedTurn, prompt_key
from ccmux_server.driving.control import SessionControl, Stopwatch
from ccmux_server.driving.prompts import Delivery
from ccmux_server.driving.receipts import Receipt
from ccmux_server.driving.screen_answer import find_answer
from ccmux_server.system.processes import group_of

_POLL_INTERVAL_S = 0.1
_STATE_LAG_S = 2.0
"""How long a turn that has ended waits for the state to say so. The agent may be at its next one already."""
_UNKNOWN_TIMEOUT_S = 3 * STILL_S
"""An unknown screen that stands still must first have had the time to ask for the user."""
_STOPS_WITHIN_S = 2.0
"""An agent that rests this soon after its interrupt key was pressed has been interrupted."""
_LATER_S = 0.01
_SHELL_PROMPT_END = re.compile(r"[$#%>] ?\Z")
_UNKNOWN_COMMAND = re.compile(
    r"^\W*(?:unknown|unrecognized|invalid) (?:slash )?(?:command|skill)\W+(?P<name>[\w:-]+)",
    re.IGNORECASE | re.MULTILINE,
)

# How long a session must rest to end a turn that no transcript has ended. The weaker the evidence, the longer.
_SHORT_REST_S, _MEDIUM_REST_S, _LONG_REST_S, _LONGEST_REST_S = 0.3, 1.2, 3.0, 10.0


class NoTurn(CcmuxError):
    """An Enter, or a moment of looking busy, has turned out to begin no turn."""


def recorded_turn(control: SessionControl, receipt: Receipt) -> RecordedTurn | None:
    """A sent prompt has its own turn in the transcript. Any other goes on through prompts that were queued in it."""
    if receipt.origin == "sent":
        return control.turns.since(receipt.mark)
    newest, since = control.turns.newest, receipt.mark.at
    return newest if newest and (newest.active_at >= since or (newest.ended_at or 0) > since + _LATER_S) else None


async def follow_turn(control: SessionControl, delivery: Delivery, save_receipt: Callable[[], None]) -> Turn:
    receipt = delivery.receipt
    is_sent = receipt.origin == "sent"
    ended, rested, unknown = Stopwatch(), Stopwatch(), Stopwatch()
    worked, lines = receipt.worked and not is_sent, control.screen_lines
    while True:
        turn = recorded_turn(control, receipt)
        ended_s = ended.seconds_true(turn and turn.finished)
        if turn and turn.finished and (control.gone or _screen_agrees(control, turn, ended_s)):
            return _turn_from_transcript(control, receipt, turn)
        control.check_present()
        worked |= control.state.busy
        if worked and not receipt.worked:
            receipt.worked = True
            save_receipt()
        if (turn or control.keeps_transcript) and control.resting:
            control.schedule_poll()  # An agent may write its last lines some time after its last output.
        if control.resting and trio.current_time() - delivery.interrupt_key_at < _STOPS_WITHIN_S:
            receipt.interrupted = True
        pending = bool(turn and turn.subagents and not receipt.interrupted)
        needed = (
            _rest_needed(control, receipt, worked=worked, recorded=turn is not None)
            if control.resting and not pending
            else None
        )
        if needed is not None and is_sent and not control.rules:  # an agent's screen may move while it rests
            was, lines = lines, control.screen_lines
            rested.seconds_true(lines == was)
        rested_s = rested.seconds_true(needed is not None)
        # A tool may print on while it rests, and must not seem to work for ever.
        if rested_s >= (needed or 0) and (control.caught_up or not (is_sent or control.rules)):
            if turn is None and not is_sent:
                _check_was_a_turn(control, delivery)
            elif turn is None:
                _check_command_is_known(control, delivery)
            shown = _turn_from_screen(control, delivery, time.time() - rested_s)
            # An agent can empty its box, and then be slow to show the prompt or that it is busy.
            unproven = receipt.shown and not (worked or receipt.command or (shown.answer and shown.complete))
            if not unproven or (rested_s >= _LONGEST_REST_S and (turn or shown.answer or receipt.worked)):
                return shown
            if rested_s >= _LONGEST_REST_S:
                raise control.error(f"no turn began in session {control.name}, although it took the prompt")
            await control.changed(_MEDIUM_REST_S)
            continue
        is_lost = is_sent and turn is None and control.state is State.UNKNOWN
        if (unknown_s := unknown.seconds_true(is_lost)) >= _UNKNOWN_TIMEOUT_S:
            raise control.error(f"the state of session {control.name} has become unknown")
        await control.changed(_POLL_INTERVAL_S if max(ended_s, rested_s, unknown_s) >= 0 else None)


def _screen_agrees(control: SessionControl, turn: RecordedTurn, ended_s: float) -> bool:
    if not turn.provisional:
        return control.resting or ended_s >= _STATE_LAG_S
    # After an error, the reply to a second try may be on the screen and not yet in the transcript.
    return control.resting and (turn.outcome != "error" or control.state is State.ERROR)


def _rest_needed(control: SessionControl, receipt: Receipt, *, worked: bool, recorded: bool) -> float | None:
    """None if this rest is only a pause, as of a command that prints nothing."""
    if receipt.interrupted:
        return _SHORT_REST_S
    if receipt.origin != "sent" and not recorded:
        return _SHORT_REST_S if worked and not control.keeps_transcript else _MEDIUM_REST_S
    if receipt.command:
        return _LONGEST_REST_S if worked and recorded else _MEDIUM_REST_S
    if (recorded or control.keeps_transcript) and not receipt.prompt_line:
        # Some agents record no error.
        return _LONGEST_REST_S if control.conversation_usage[0] and control.state is not State.ERROR else _LONG_REST_S
    if control.rules or control.state is State.ERROR or control.reading.confidence >= SELF_REPORT_CONFIDENCE:
        return _SHORT_REST_S if worked else _MEDIUM_REST_S
    frame = control.frame()
    if _command_still_runs(control, receipt):
        # Output can look like a prompt. A program that edits its own input is surer to be waiting for some.
        waits_for_input = at_prompt(frame) or frame.alternate
        return None if not waits_for_input else _LONGEST_REST_S if control.kernel_edits_lines else _LONG_REST_S
    if receipt.prompt_line and frame.before_cursor.endswith(receipt.prompt_line):
        return _SHORT_REST_S
    if at_prompt(frame):
        return _MEDIUM_REST_S if control.foreground == receipt.foreground else _LONG_REST_S
    if control.reading.source == "screen":
        return _SHORT_REST_S if worked else _MEDIUM_REST_S
    if frame.alternate or not receipt.prompt_line:
        return _MEDIUM_REST_S if worked else _LONG_REST_S
    return None


def _command_still_runs(control: SessionControl, receipt: Receipt) -> bool:
    """Whether the program whose prompt took the text has yet to come back to it, however the screen looks."""
    if not receipt.prompt_line or control.rules or control.reading.source == "screen" or control.state is State.ERROR:
        return False
    if control.reading.confidence >= SELF_REPORT_CONFIDENCE:
        return False
    if control.foreground not in (None, receipt.foreground):
        # If that program has ended, the terminal is back with whatever ran it.
        return receipt.foreground is not None and group_of(receipt.foreground) is not None
    # A built-in command or a loop runs in the shell's own process group.
    if receipt.line_editor and control.kernel_edits_lines:
        return True
    frame = control.frame()
    was_shell = _SHELL_PROMPT_END.search(receipt.prompt_line)
    return bool(was_shell) and control.kernel_edits_lines and not _SHELL_PROMPT_END.search(frame.before_cursor)


def _check_was_a_turn(control: SessionControl, delivery: Delivery) -> None:
    """For what was not sent, and is in no transcript. An agent also looks busy as it starts, and an Enter may only
    close a menu or make a new line.
    """
    receipt = delivery.receipt
    if receipt.origin == "typed":
        was_submitted = receipt.worked or (receipt.mark.prompt and not receipt.command and control.draft == "")
        was_a_turn = was_submitted and not (receipt.command and control.keeps_transcript)
    else:
        was_a_turn = not control.keeps_transcript or control.state is State.ERROR
    if not was_a_turn:
        raise NoTurn


def _check_command_is_known(control: SessionControl, delivery: Delivery) -> None:
    if not delivery.receipt.command:
        return
    for found in _UNKNOWN_COMMAND.finditer("\n".join(control.screen_lines)):
        if delivery.text and delivery.text.split()[0] == f"/{found['name']}":
            raise CcmuxError(
                f"no turn began: the agent in session {control.name} has no command /{found['name']};"
                " to send it as text, put a space before it"
            )


def _turn_from_transcript(control: SessionControl, receipt: Receipt, turn: RecordedTurn) -> Turn:
    _raise_if_failed(control, turn.outcome, turn.answer)
    return Turn(
        session=control.name,
        uid=control.uid,
        finished=True,
        answer=to_wire(turn.answer),
        complete=True,
        usage=_usage(control, receipt),
        duration=_duration(turn.at if receipt.origin == "woke" else receipt.mark.at, turn.ended_at or turn.at),
    )


def _turn_from_screen(control: SessionControl, delivery: Delivery, ended_at: float) -> Turn:
    receipt, frame = delivery.receipt, control.frame()
    failed = control.state is State.ERROR
    _raise_if_failed(
        control, "interrupted" if receipt.interrupted else "error" if failed else "done", control.info.description
    )
    if receipt.shown and prompt_key(control.draft or "") == receipt.shown:
        raise control.error(f"the prompt is back in the input box of session {control.name}")
    after = control.lines_above_input(delivery.searched_rows)
    if receipt.prompt_line and not control.has_input_box and frame.before_cursor.endswith(receipt.prompt_line):
        # Output with no line feed at its end has the next prompt after it.
        last = control.last_line()
        after += filter(None, [last.rpartition(receipt.prompt_line.rstrip())[0]])
    text = delivery.text or receipt.mark.prompt
    try:
        answer, whole = find_answer(
            delivery.before, after, text, receipt.prompt_line, control.driving_rules, history=not frame.alternate
        )
    except PatternTimeout:
        answer, whole = "\n".join(after[-len(frame.lines) :]), False
    # Where the prompt has not come back, the program may have more to say.
    back = (
        control.draft is not None
        if control.has_input_box
        else at_prompt(frame) and control.foreground == receipt.foreground
    )
    finished = not _command_still_runs(control, receipt)
    return Turn(
        session=control.name,
        uid=control.uid,
        finished=finished,
        answer=answer,
        complete=finished and whole and (back or (not control.has_input_box and control.reading.source == "screen")),
        duration=_duration(receipt.mark.at, ended_at) if finished and receipt.origin != "woke" else None,
    )


def _raise_if_failed(control: SessionControl, outcome: Outcome | None, error: str) -> None:
    if outcome == "error":
        cause = f" ({one_line(error, 300)})" if error else ""
        raise TurnFailed(
            f"the turn of session {control.name} ended in an error{cause}", "see_screen", session=control.name
        )
    if outcome == "interrupted":
        raise CcmuxError(f"the turn of session {control.name} was interrupted, and has no answer; send another prompt")


def _usage(control: SessionControl, receipt: Receipt) -> Usage | None:
    session_id, now = control.conversation_usage
    if receipt.usage is None or receipt.origin == "woke" or not now.total:
        return None
    if session_id == receipt.session_id:
        return now - receipt.usage
    # An agent may name its conversation only at a prompt. That is a new one, unless it has earlier turns.
    earlier = any(turn.at < receipt.mark.at for turn in control.turns.latest)
    return None if earlier and receipt.session_id is None else now


def _duration(began_at: float, ended_at: float) -> float:
    return round(max(ended_at - began_at, 0.0), 3)
