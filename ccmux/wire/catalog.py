"""Every message of the protocol, for the schema and its tests."""

import importlib
import pkgutil

from ccmux import events, wire
from ccmux.wire.framing import Unknown
from ccmux.wire.message import Message, Request, tag_of


def all_messages() -> list[type[Message]]:
    modules = [importlib.import_module(found.name) for found in pkgutil.iter_modules(wire.__path__, "ccmux.wire.")]
    defined: set[type[Message]] = {
        kind
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Message) and kind.__module__ == module.__name__
    }
    defined |= {*events.EVENT_TYPES, events.HostStatus}
    return sorted((kind for kind in defined if kind not in (Message, Request, Unknown)), key=tag_of)
