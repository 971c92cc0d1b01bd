"""Reads a client's messages, and gives each to its handler."""

import importlib
import logging
import pkgutil
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import ccmux
from ccmux.base.message import Failure, Message, tag_of
from ccmux.base.text import one_line
from ccmux.errors import BadMessage, CcmuxError, NoServer
from ccmux.wire import framing
from ccmux.wire.messages.server import Hello, Login
from ccmux_server.api import handlers
from ccmux_server.api.connection import ClientConnection, ClientGone

if TYPE_CHECKING:
    from ccmux_server.server import Server

log = logging.getLogger(__name__)

Asked = TypeVar("Asked", bound=Message)
Handler = Callable[["Server", ClientConnection, Asked], Awaitable[Message | None]]

KNOWN: framing.Kinds = {}
_HANDLERS: dict[type[Message], tuple[Handler[Any], bool]] = {}


def handles(kind: type[Asked], *, stored: bool = False) -> Callable[[Handler[Asked]], Handler[Asked]]:
    """With `stored`, the handler also serves when no server runs, from what is on disk."""

    def register(handler: Handler[Asked]) -> Handler[Asked]:
        KNOWN[tag_of(kind)] = kind
        _HANDLERS[kind] = handler, stored
        return handler

    return register


def load_handlers() -> None:
    for module in pkgutil.iter_modules(handlers.__path__, f"{handlers.__name__}."):
        importlib.import_module(module.name)


def failure(error: CcmuxError) -> Failure:
    return Failure(code=error.code, message=one_line(str(error)))


async def converse(server: "Server", peer: ClientConnection) -> None:
    try:
        while (payload := await peer.receive_payload()) is not None:
            message = None
            try:
                message = peer.decode(payload)
                reply = await _handle(server, peer, message)
            except CcmuxError as error:
                server.services.counters.parse_errors += isinstance(error, BadMessage)
                reply = failure(error)
            if reply:
                await peer.send(reply)
            if server.closing or (server.once and not isinstance(message, Hello | Login)):
                return
    except BadMessage as error:  # the stream itself is broken, so nothing after it can be read
        server.services.counters.parse_errors += 1
        await peer.send(failure(error))
    except ClientGone:
        pass


async def _handle(server: "Server", peer: ClientConnection, message: Message) -> Message | None:
    if isinstance(message, framing.Unknown):
        raise BadMessage(
            f"this server (ccmux {ccmux.__version__}) knows no {one_line(message.name, 40)!r} request; if ccmux has"
            " been upgraded, run `ccmux server restart`"
        )
    handler, stored = _HANDLERS[type(message)]
    if server.once and not stored:
        raise NoServer("no server is running; `ccmux new` starts one")
    try:
        return await handler(server, peer, message)
    except (CcmuxError, ClientGone):
        raise
    except OSError as error:
        raise CcmuxError(f"the server cannot do that: {error}") from error
    except Exception as error:
        log.exception("the %s request failed", tag_of(type(message)))
        raise CcmuxError(f"the server failed with {error!r}; see {server.services.paths.log}") from error
