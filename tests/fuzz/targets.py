"""What must hold for any bytes at all. The fuzzer and the seeded tests both call these."""

from ccmux.base import limits
from ccmux.errors import BadMessage
from ccmux.terminal.terminal import Terminal
from ccmux.wire import framing
from ccmux.wire.catalog import all_messages

KNOWN = framing.kinds(all_messages())


def _messages(pieces):
    unframer, found = framing.Unframer(limits.REQUEST_BYTES), []
    try:
        for piece in pieces:
            unframer.feed(piece)
            while (payload := unframer.next()) is not None:
                try:
                    message = framing.decode(payload, KNOWN, json=unframer.json, depth=limits.REQUEST_DEPTH)
                    found.append(repr(message))
                except BadMessage as error:
                    found.append(str(error))
    except BadMessage as error:
        found.append(str(error))
    return found


def _cut(data):
    size = data[-1] % 16 + 1 if data else 1
    return [data[start : start + size] for start in range(0, len(data), size)]


def wire(data):
    """The only error is `BadMessage`, and how the bytes are cut changes nothing."""
    for stream in (data, len(data).to_bytes(4) + data):
        assert _messages([stream]) == _messages(_cut(stream))


def scanner(data, engine=None):
    """Nothing raises, and what is passed on to the user's terminal asks it nothing."""
    terminal = Terminal(20, 6, history=10, engine=engine)
    passed = b"".join(terminal.feed(piece).passthrough for piece in _cut(data)) + terminal.release().passthrough
    assert len(terminal.frame().lines) == 6
    terminal.resize(13, 8)
    for painted in (passed, terminal.repaint(history=5)):
        assert not Terminal(13, 8, history=0, engine="pyte").feed(painted).answers
    Terminal(13, 8, history=10, engine=engine).feed(terminal.checkpoint())
