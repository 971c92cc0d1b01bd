"""Requests that give an agent a prompt, follow its turn and answer its dialogs."""

import trio

from ccmux.base.message import Done
from ccmux.errors import CcmuxError, TimedOut
from ccmux.wire.messages import driving as wire
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.driving import dialogs, prompts
from ccmux_server.driving import driver as drivers
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.driver import _DRIVERS, Driver, wait_until_begun, wait_until_finished
from ccmux_server.operations.state import ServerState
from ccmux_server.system.timing import timeout_seconds

_LONGEST_ID = 64


async def _sit(state: ServerState, name: str) -> tuple[SessionControl, Driver]:
    session = state.sessions.find(name)
    if session.program:
        await session.wait_until_restored()
    control = SessionControl(session)
    if (driver := _DRIVERS.get(session)) is None or driver.pid != control.pid:
        driver = _DRIVERS[session] = Driver(state.nursery, control, state.paths.log)
    return control, driver


@handles(wire.Send, stored=True)
async def send(state: ServerState, client: ClientConnection, request: wire.Send) -> wire.Turn:
    text, patience = prompts.clean_text(request.text), timeout_seconds(request.timeout)
    if len(request.id or "") > _LONGEST_ID:
        raise CcmuxError(f"the id is over {_LONGEST_ID} characters; give a shorter one")
    control, driver = await _sit(state, request.session)
    delivery = None
    with trio.move_on_after(patience):
        async with client.while_connected():
            delivery = await driver.deliver(control, request, text)
            return await (wait_until_finished if request.wait else wait_until_begun)(control, delivery)
    if delivery is None:
        raise TimedOut(f"session {control.name} was not ready in time (it is {control.state}); {wire.NOT_TYPED}")
    raise _still_at_it(control, "the prompt was typed, and ")


@handles(wire.Result, stored=True)
async def result(state: ServerState, client: ClientConnection, request: wire.Result) -> wire.Turn:
    patience = timeout_seconds(request.timeout)
    control, driver = await _sit(state, request.session)
    with trio.move_on_after(patience):
        async with client.while_connected():
            return await wait_until_finished(control, await driver.latest_turn(control))
    raise _still_at_it(control, "")


def _still_at_it(control: SessionControl, fact: str) -> TimedOut:
    name = control.name
    return TimedOut(f"{fact}the turn of session {name} has not finished; `ccmux result {name}` waits for it")


async def _answer(state: ServerState, name: str, id: str | None, choose: dialogs.Choose) -> wire.Answered:
    control, driver = await _sit(state, name)
    # Of two that answer at once, the second must not reach the next dialog.
    id = dialogs.current_dialog(control, id).id
    async with driver.keyboard:
        return await dialogs.answer_dialog(control, id, choose)


@handles(wire.Approve, stored=True)
async def approve(state: ServerState, client: ClientConnection, request: wire.Approve) -> wire.Answered:
    name = state.sessions.find(request.session).name
    return await _answer(state, request.session, request.id, lambda asked: dialogs.narrowest_yes(asked, name))


@handles(wire.Deny, stored=True)
async def deny(state: ServerState, client: ClientConnection, request: wire.Deny) -> wire.Answered:
    return await _answer(state, request.session, request.id, dialogs.refusal)


@handles(wire.Answer, stored=True)
async def answer(state: ServerState, client: ClientConnection, request: wire.Answer) -> wire.Answered:
    return await _answer(state, request.session, request.id, lambda asked: dialogs.named_option(asked, request.option))


@handles(wire.Interrupt, stored=True)
async def interrupt(state: ServerState, client: ClientConnection, request: wire.Interrupt) -> Done:
    control, driver = await _sit(state, request.session)
    async with driver.keyboard:
        driver.interrupting = True
        try:
            await drivers.interrupt(control, driver)
        finally:
            driver.interrupting = False
    return Done()
