"""The operations on an open dialog: reading all of its request, and answering it, with or without text."""

import contextlib
import time

import trio
from msgspec.structs import replace

from ccmux.base.text import one_line
from ccmux.detect.requests import FoundRequest
from ccmux.errors import CcmuxError
from ccmux.events import Confirmation
from ccmux.wire.driving import (
    FIELD_CHARACTERS,
    Answer,
    Answered,
    AnswerWithText,
    Approve,
    Deny,
    DenyWithReason,
    GetRequest,
    QueuePrompt,
    Steer,
    WholeRequest,
    request_on_screen,
)
from ccmux_server.driving import dialogs
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.driver import Driver
from ccmux_server.driving.operations import Drivers
from ccmux_server.driving.prompt_queue import PromptQueue
from ccmux_server.driving.prompts import clean_text
from ccmux_server.driving.request_text import written_out
from ccmux_server.driving.text_fields import NoField, field_text
from ccmux_server.operation import Caller, operation

_WRITTEN_WITHIN_S, _REREAD_S = 1.5, 0.1
"""An agent may draw its dialog a moment before it writes the call down."""
_REASON_TIMEOUT_S = 10.0
_REFUSAL = "I refused that: "
"""Comes before a reason that is sent as a prompt, which so can never be one of the agent's commands."""


class _OpenDialog:
    """One dialog of a session. Of two callers that answer it at once, the second cannot reach the next dialog."""

    def __init__(self, control: SessionControl, driver: Driver, asked: Confirmation) -> None:
        self.control = control
        self.asked = asked
        self._driver = driver

    @classmethod
    async def find(cls, drivers: Drivers, caller: Caller, session: str, id: str | None) -> "_OpenDialog":
        control, driver = await drivers.take_control(caller, session)
        await dialogs.wait_until_drawn(control, dialogs.current_dialog(control, id))
        if id is not None:  # the agent's files may show that it is not the request that was read
            await control.read_agent_files()
        return cls(control, driver, dialogs.current_dialog(control, id))

    @property
    def is_in_a_task(self) -> bool:
        latest = self._driver.latest
        return latest is not None and latest.outcome is None and latest.receipt.by.startswith("task:")

    async def answer(self, choose: dialogs.Choose, text: str | None = None) -> Answered:
        async with self._driver.keyboard:
            return await dialogs.answer_dialog(self.control, self.asked.id, choose, text)


@operation(stored=True, waits=True)
async def get_request(drivers: Drivers, caller: Caller, request: GetRequest) -> WholeRequest:
    control, _ = await drivers.take_control(caller, request.session)
    await dialogs.wait_until_drawn(control, dialogs.current_dialog(control, request.id))
    await control.read_agent_files()
    while _may_yet_be_written(control):
        await trio.sleep(_REREAD_S)
        await control.read_agent_files()
    asked, found, dialog = dialogs.current_dialog(control, request.id), control.request, control.reading.dialog
    shown = request_on_screen(control.info, asked, found.doubt)
    if not (asked.options or asked.detail):  # no rule can read the dialog, so the user must
        shown = replace(shown, text="\n".join(control.screen_lines).strip("\n"))
    if dialog:
        shown = replace(shown, path=(dialog.about == "file" and dialog.subject) or None, notice=dialog.notice)
    return await trio.to_thread.run_sync(written_out, shown, found, abandon_on_cancel=True)


def _may_yet_be_written(control: SessionControl) -> bool:
    asks = control.confirmation is not None and control.confirmation.kind in ("permission", "plan", "question")
    is_new = time.time() - control.info.state_since < _WRITTEN_WITHIN_S
    return asks and is_new and control.keeps_transcript and control.request == FoundRequest()


@operation(stored=True)
async def approve(drivers: Drivers, caller: Caller, request: Approve) -> Answered:
    dialog = await _OpenDialog.find(drivers, caller, request.session, request.id)
    return await dialog.answer(lambda asked: dialogs.narrowest_yes(asked, dialog.control.name))


@operation(stored=True)
async def deny(drivers: Drivers, caller: Caller, request: Deny) -> Answered:
    dialog = await _OpenDialog.find(drivers, caller, request.session, request.id)
    return await dialog.answer(dialogs.refusal)


@operation(stored=True)
async def answer(drivers: Drivers, caller: Caller, request: Answer) -> Answered:
    dialog = await _OpenDialog.find(drivers, caller, request.session, request.id)
    return await dialog.answer(lambda asked: dialogs.named_option(asked, request.option))


@operation(stored=True)
async def answer_with_text(drivers: Drivers, queue: PromptQueue, caller: Caller, request: AnswerWithText) -> Answered:
    text, dialog = field_text(request.text), await _OpenDialog.find(drivers, caller, request.session, request.id)
    option = dialog.asked.options[index := dialogs.named_option(dialog.asked, request.option)]
    if option.role == "no":
        return await _refuse(drivers, queue, caller, dialog, lambda _: index, text)
    if not option.takes_text:
        raise CcmuxError(f"option {index + 1} ({one_line(option.text, 60)}) is no text field")
    return await dialog.answer(lambda _: index, text)


@operation(stored=True)
async def deny_with_reason(drivers: Drivers, queue: PromptQueue, caller: Caller, request: DenyWithReason) -> Answered:
    reason = clean_text(_REFUSAL + request.reason).removeprefix(_REFUSAL.strip()).strip()
    if not reason:
        raise CcmuxError("the reason is empty")
    dialog = await _OpenDialog.find(drivers, caller, request.session, request.id)
    return await _refuse(drivers, queue, caller, dialog, dialogs.refusal, reason)


async def _refuse(
    drivers: Drivers, queue: PromptQueue, caller: Caller, dialog: _OpenDialog, choose: dialogs.Choose, reason: str
) -> Answered:
    """The dialog's own field is better than a prompt: the turn goes on, and a subagent that has asked is told."""
    control = dialog.control
    if dialog.asked.kind == "trust":
        raise CcmuxError("an agent that is not trusted has no conversation to take a reason; give none")
    if "\n" not in reason and len(reason) <= FIELD_CHARACTERS:
        with contextlib.suppress(NoField):
            return await dialog.answer(choose, field_text(reason))
    text, id = _REFUSAL + reason, f"reason-{dialog.asked.id}"
    # A task would take the end of its turn for a failure, or for the end of its work. So it is offered the reason.
    for_task = dialog.is_in_a_task
    control.offer_reason(text if for_task else None)
    try:
        answered = await dialog.answer(choose)
        await control.wait_for(lambda: not control.is_settling, _REASON_TIMEOUT_S)
        await control.wait_for(lambda: not (control.reason_is_on_offer and control.resting), _REASON_TIMEOUT_S)
    finally:
        is_taken = for_task and not control.reason_is_on_offer
        control.offer_reason(None)
    if is_taken:
        return answered
    try:
        await drivers.send(caller, Steer(session=control.uid, text=text, id=id, timeout=_REASON_TIMEOUT_S))
    except CcmuxError as error:
        if id in control.sent_ids or control.gone:
            raise CcmuxError(f"the request was refused, but the reason may not have arrived: {error.cause}") from error
        await queue.queue_prompt(caller, QueuePrompt(session=control.uid, text=text, id=id))  # as behind a dialog
    return answered
