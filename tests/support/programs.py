"""Small programs to run in a session."""

from tests.support.mux import wait_for

SHOW_INPUT = r"""
import os, signal, sys, tty
tty.setraw(0)
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"winch %dx%d\r\n" % tuple(os.get_terminal_size(0))))
os.write(1, os.fsencode(sys.argv[1]) + b"ready\r\n")
with open(sys.argv[2], "ab", buffering=0) as log:
    while data := os.read(0, 65536):
        log.write(data)
        os.write(1, ascii(data[-40:]).encode() + b"\r\n")
        if data.endswith(b"!"):
            os.write(1, os.fsencode(sys.argv[3]))
"""


class Listener:
    """Writes `first`, logs and shows all that it is sent, and writes `on_bang` after each `!`."""

    def __init__(self, mux, first="", on_bang="", name="listener", **options):
        self.log = mux.root / f"{name}.input"
        self.name = mux.new("python", "-IS", "-c", SHOW_INPUT, first, self.log, on_bang, name=name, **options)
        mux.expect(self.name, "ready")

    def got(self):
        return self.log.read_bytes() if self.log.exists() else b""

    def up_to(self, end):
        """All that it has been sent, once that ends with `end`."""
        wait_for(lambda: self.got().endswith(end), lambda: f"{end!r} after {self.got()[-200:]!r}")
        return self.got()
