"""Opens the dashboard on the user's terminal."""

import contextlib
import os
import sys

from ccmux.base.paths import Paths
from ccmux.config.settings import ConfigFile
from ccmux.errors import CcmuxError
from ccmux_client.attach.saved_layout import SavedLayout
from ccmux_client.attach.terminal import INPUT, OUTPUT, UserTerminal
from ccmux_client.model.hosts import HostGroup
from ccmux_client.model.sessions import SessionFeed

_QUERY_TIMEOUT_S = 2.25
_SAVE_TITLE, _RESTORE_TITLE = b"\x1b[22;2t", b"\x1b[23;2t"


def has_terminal() -> bool:
    return all(map(os.isatty, (INPUT, OUTPUT, sys.stderr.fileno()))) and os.environ.get("TERM") != "dumb"


def run_dashboard(host: str | None, *, demo: bool = False, back_to: SavedLayout | None = None) -> int:
    """Returns the exit code. `back_to` is the layout that the user has come from."""
    if not has_terminal():
        raise CcmuxError(
            "the dashboard needs a terminal; `ccmux ls` lists the sessions, and `ccmux --help` the commands"
        )
    terminal, settings = UserTerminal(""), ConfigFile(Paths())
    # Longer than attach waits, because Textual would take a late answer for keys, and `1` answers a dialog.
    colours = terminal.ask_colours(_QUERY_TIMEOUT_S)
    with contextlib.closing(HostGroup(host)) as hosts:
        feed, code = SessionFeed(hosts.events(start=True), hosts.names[0]), 0
        from ccmux_client.dashboard.app import Dashboard  # it is slow to load, and the server starts meanwhile
        from ccmux_client.dashboard.driver import DriverWithoutKittyKeyboard

        feed.opened.wait()  # ssh may need the terminal, to ask for a password
        if not feed.ended:
            app = Dashboard(hosts, feed, settings.config, colours, demo=demo)
            if back_to:
                tab = back_to.tabs[back_to.current]
                app.back_to, app.state.expected = back_to, tab.panes[tab.focus].key
            if not terminal.has_kitty_keyboard:
                app.driver_class = DriverWithoutKittyKeyboard
            if settings.problem:  # a typo in the config must not lock the user out of their agents
                app.state.show_message(settings.problem, problem=True)
            terminal.write(_SAVE_TITLE)
            try:
                app.run()
            finally:
                with contextlib.suppress(OSError):
                    terminal.write(_RESTORE_TITLE)
            code = app.return_code or 0
        if feed.failure:
            raise feed.failure
        if feed.ended:
            print("[the server has stopped]", file=sys.stderr)
    return code
