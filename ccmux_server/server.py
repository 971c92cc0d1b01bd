"""Runs the server until it is stopped or replaced. An older server imports this module to check an upgrade."""

import logging
import os
import signal
import socket
from collections.abc import Callable

import trio

import ccmux
from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError
from ccmux_server.api import dispatch, handlers  # noqa: F401 (importing the handlers registers them)
from ccmux_server.api.listener import Listener
from ccmux_server.keeper.client import KeeperClient, server_command
from ccmux_server.operations.git.merging import fail_unfinished_merges
from ccmux_server.operations.state import ServerState
from ccmux_server.operations.tasks.actions import ServerTaskActions
from ccmux_server.system.health import Problems, Watchdog

log = logging.getLogger(__name__)

_TICK_S = 1.0
_CLIENTS_LEAVE_TIMEOUT_S = 2.0
_HANDOVER_TIMEOUT_S = 10.0


async def answer_once(paths: Paths, connection: socket.socket) -> None:
    """Answers one request from stored data, with no keeper and no socket of its own."""
    async with trio.open_nursery() as nursery:
        state = ServerState(paths, nursery, KeeperClient(paths), Problems(), once=True)
        nursery.start_soon(state.store.run)
        state.start({}, ServerTaskActions(state))
        with trio.move_on_after(60):
            await dispatch.serve(state, connection)
        await state.store.flush()
        nursery.cancel_scope.cancel()


async def run(paths: Paths, lock: int, ready: Callable[[], None]) -> None:
    keeper, problems = KeeperClient(paths), Problems()
    listener = Listener(paths, lock, problems)
    async with trio.open_nursery() as until_handed_over:
        async with trio.open_nursery() as nursery:
            state = ServerState(paths, nursery, keeper, problems, once=False)
            state.start(await keeper.connect(), ServerTaskActions(state))
            fail_unfinished_merges(state.events)
            until_handed_over.start_soon(state.store.run)
            until_handed_over.start_soon(keeper.run, state.sessions.note_exit, state.sessions.give_to_new_keeper)
            nursery.start_soon(listener.accept, lambda *accepted: nursery.start_soon(dispatch.serve, state, *accepted))
            nursery.start_soon(_tick, state, listener)
            nursery.start_soon(_close_on_signal, state)
            log.info("ccmux %s serves %d sessions as pid %d", ccmux.__version__, len(state.sessions), os.getpid())
            ready()
            await state.changed.until(lambda: state.closing)
            listener.close()
            for client in dispatch.CLIENTS:
                client.stop_receiving()
            with trio.move_on_after(_CLIENTS_LEAVE_TIMEOUT_S):
                await state.changed.until(lambda: not dispatch.CLIENTS)
            nursery.cancel_scope.cancel()
        await _hand_over(state)
        until_handed_over.cancel_scope.cancel()
    log.info("the server ends, for a %s", state.closing)
    if state.next_python:
        command = [*server_command(state.next_python), "--lock", str(listener.lock)]
        await trio.run_process(command, pass_fds=[listener.lock], check=False)


async def _hand_over(state: ServerState) -> None:
    await state.save(stopping=_is_last_server(state))
    with trio.move_on_after(_HANDOVER_TIMEOUT_S):
        await state.keeper.connected()  # without a keeper, this process alone holds the PTYs
        await (state.keeper.quit() if _is_last_server(state) else state.keeper.hand_over(bool(state.next_python)))


def _is_last_server(state: ServerState) -> bool:
    """At a shutdown, a keeper with no program left would only start another server to hold the machine up."""
    running = any(session.program and session.program.exit is None for session in state.sessions)
    return state.closing == "stop" or (state.sessions.shutting_down and not running)


async def _tick(state: ServerState, listener: Listener) -> None:
    watchdog = Watchdog(_TICK_S)
    while True:
        await trio.sleep(_TICK_S)
        watchdog.tick()
        try:
            if not state.closing and not listener.reachable:
                _recreate_socket(state, listener)
            if not os.path.exists(state.paths.keeper_socket):
                state.keeper.send("listen")
            state.tick()
        except Exception:
            log.exception("the tick failed")


def _recreate_socket(state: ServerState, listener: Listener) -> None:
    if not os.path.isdir(state.paths.run) and not state.sessions.running():
        state.close("stop")  # its folder was deleted, and there is nothing left to serve
        return
    try:
        listener.recreate()
    except CcmuxError as error:
        state.problems.set("socket", str(error))
        return
    state.problems.clear("socket")
    for session in state.sessions:
        state.store.save(session.record)


async def _close_on_signal(state: ServerState) -> None:
    """A signal to the server is no reason to end an agent: the keeper holds them for the next server."""
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as received:
        async for _ in received:
            state.sessions.shutting_down = True
            state.close("restart" if state.sessions.running() else "stop")
