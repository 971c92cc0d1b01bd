"""Attaches the user's terminal to a session, and shows its history in the pager on request."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator

from ccmux.base.text import one_line
from ccmux.config.settings import Config, load_config
from ccmux.errors import CcmuxError
from ccmux.wire.messages.sessions import Read
from ccmux_client.attach.attachment import Attachment, AttachResult
from ccmux_client.attach.prefix import PrefixReader, parse_prefix
from ccmux_client.attach.relay import Relay
from ccmux_client.attach.terminal import SessionStarter, UserTerminal
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool

_SIGNALS = (signal.SIGWINCH, signal.SIGCONT, signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


def run_attached(
    pool: ConnectionPool,
    session: str | SessionStarter | None,
    *,
    read_only: bool = False,
    history: bool = True,
    hint: str = "run it in one",
) -> AttachResult:
    """Shows sessions until the user leaves them or one ends. It handles signals, so it needs the main thread."""
    terminal = UserTerminal(hint)
    try:
        config = load_config(pool.paths)
    except CcmuxError as error:  # a typo in the config must not lock the user out of their agents
        print(f"ccmux: {one_line(str(error))}", file=sys.stderr)
        config = Config()
    prefix = parse_prefix(config.prefix)
    while True:
        with terminal.without_echo():
            terminal.ask_colours()
            started = callable(session)
            name = session(terminal) if callable(session) else session
            connection = pool.connect(IfNoServer.FAIL if name is None else IfNoServer.USE_STORED)
            with _signals(terminal) as signals, terminal.raw_mode():
                relay = Relay(terminal, PrefixReader(prefix), signals)
                relay.typed(terminal.typed_ahead)
                terminal.typed_ahead = b""
                attachment = Attachment(pool, terminal, relay, config, read_only)
                result = attachment.run(connection, name, history=history, started=started)
                if result.reason in ("detached", "stopped", "signal"):
                    with contextlib.suppress(OSError):
                        terminal.move_below()
        if result.reason != "pager" or result.session is None:
            return result
        session, history = result.session.uid, False
        _page(pool.request(Read(session=session, history=True, styled=True)).text)


@contextlib.contextmanager
def _signals(terminal: UserTerminal) -> Iterator[int]:
    """A descriptor that yields one byte for each signal."""

    def noted(number: int, frame: object) -> None:
        if number == signal.SIGTERM:
            signal.alarm(2)
        elif number == signal.SIGALRM:  # the terminal does not read, so it cannot be tidied
            terminal.restore_line()
            os._exit(128 + signal.SIGTERM)

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    earlier_fd = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    earlier = {number: signal.signal(number, noted) for number in (*_SIGNALS, signal.SIGALRM)}
    try:
        yield reader
    finally:
        signal.alarm(0)
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_fd)
        os.close(reader)
        os.close(writer)


def _page(styled: str) -> None:
    import shutil
    import subprocess

    pager = os.environ.get("PAGER") or ("less" if shutil.which("less") else "more")
    if os.path.basename(pager.split()[0]) == "less":
        pager += " -R -+F +G"  # in colour, even if it fits on the screen, and from the end
    else:
        styled = re.sub(r"\x1b\[[\d;:]*m", "", styled)
    earlier = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the pager's
    try:
        subprocess.run(pager, shell=True, input=f"{styled}\n".encode(), check=False)
    finally:
        signal.signal(signal.SIGINT, earlier)
