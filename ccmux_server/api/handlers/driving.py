"""Requests that give an agent a prompt, follow its turn and answer its dialogs."""

import trio

from ccmux.base.message import Done
from ccmux.errors import CcmuxError, TimedOut
from ccmux.wire.messages import driving as wire
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.api.handlers.sessions import seconds
from ccmux_server.driving import answering, choosing, interrupting, wording
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.driver import Driver, begun, finished
from ccmux_server.driving.drivers import driver_at
from ccmux_server.server import Server

_LONGEST_ID = 64


async def _sit(server: Server, name: str) -> tuple[SessionControl, Driver]:
    session = server.sessions.find(name)
    if session.program:
        await session.rebuilt()
    seat = SessionControl(session)
    return seat, driver_at(seat, server.nursery)


@handles(wire.Send, stored=True)
async def send(server: Server, peer: ClientConnection, request: wire.Send) -> wire.Turn:
    text, patience = wording.checked(request.text), seconds(request.timeout)
    if len(request.id or "") > _LONGEST_ID:
        raise CcmuxError(f"the id is over {_LONGEST_ID} characters; give a shorter one")
    seat, driver = await _sit(server, request.session)
    delivery = None
    with trio.move_on_after(patience):
        async with peer.while_connected():
            delivery = await driver.deliver(seat, request, text)
            return await (finished if request.wait else begun)(seat, delivery)
    if delivery is None:
        raise TimedOut(f"session {seat.name} was not ready in time (it is {seat.state}); {wire.NOT_TYPED}")
    raise _still_at_it(seat, "the prompt was typed, and ")


@handles(wire.Result, stored=True)
async def result(server: Server, peer: ClientConnection, request: wire.Result) -> wire.Turn:
    patience = seconds(request.timeout)
    seat, driver = await _sit(server, request.session)
    with trio.move_on_after(patience):
        async with peer.while_connected():
            return await finished(seat, await driver.latest_turn(seat))
    raise _still_at_it(seat, "")


def _still_at_it(seat: SessionControl, fact: str) -> TimedOut:
    name = seat.name
    return TimedOut(f"{fact}the turn of session {name} has not finished; `ccmux result {name}` waits for it")


async def _answer(server: Server, name: str, id: str | None, choose: answering.Choose) -> wire.Answered:
    seat, driver = await _sit(server, name)
    # Of two that answer at once, the second must not reach the next dialog.
    id = answering.open_dialog(seat, id).id
    async with driver.keyboard:
        return await answering.answer(seat, id, choose)


@handles(wire.Approve, stored=True)
async def approve(server: Server, peer: ClientConnection, request: wire.Approve) -> wire.Answered:
    name = server.sessions.find(request.session).name
    return await _answer(server, request.session, request.id, lambda asked: choosing.narrowest_yes(asked, name))


@handles(wire.Deny, stored=True)
async def deny(server: Server, peer: ClientConnection, request: wire.Deny) -> wire.Answered:
    return await _answer(server, request.session, request.id, choosing.refusal)


@handles(wire.Answer, stored=True)
async def answer(server: Server, peer: ClientConnection, request: wire.Answer) -> wire.Answered:
    return await _answer(server, request.session, request.id, lambda asked: choosing.named(asked, request.option))


@handles(wire.Interrupt, stored=True)
async def interrupt(server: Server, peer: ClientConnection, request: wire.Interrupt) -> Done:
    seat, driver = await _sit(server, request.session)
    async with driver.keyboard:
        driver.interrupting = True
        try:
            await interrupting.interrupt(seat, driver)
        finally:
            driver.interrupting = False
    return Done()
