"""Attaches the user's terminal: settles which sessions it starts with, and shows a history or a review on request."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.paths import Paths
from ccmux.base.text import one_line
from ccmux.config.settings import Config, load_config
from ccmux.errors import CcmuxError, SessionEnded
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux_client.attach.attachment import Attachment, AttachResult
from ccmux_client.attach.bindings import Bindings
from ccmux_client.attach.hosts import AttachedHosts
from ccmux_client.attach.layout import in_a_row
from ccmux_client.attach.prefix import PrefixReader, parse_prefix
from ccmux_client.attach.relay import Relay, signal_pipe
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, SavedTab, load_layout
from ccmux_client.attach.terminal import SessionStarter, UserTerminal
from ccmux_client.attach.workspace import Workspace
from ccmux_client.client import PooledClient
from ccmux_client.model.history import session_history
from ccmux_client.model.labels import name_of
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool

_PROBLEM_DURATION_S = 8.0


def run_attached(
    pool: ConnectionPool,
    session: str | SessionStarter | None,
    *,
    beside: Sequence[tuple[str | None, str]] = (),
    back_to: SavedLayout | None = None,
    sidebar: bool = False,
    tabs: bool = False,
    only_host: str | None = None,
    read_only: bool = False,
    history: bool = True,
    hint: str = "run it in one",
    terminal: UserTerminal | None = None,
) -> AttachResult:
    """Shows sessions until the user leaves them or the last ends. It handles signals, so it needs the main thread.

    `session` is on the pool's host, and None asks for the last layout. `beside` has the hosts and names of more
    sessions, and `tabs` gives each a tab.
    `back_to` is a layout to show it in, and `only_host` is the value of `--host`. A caller that has
    read keys for the session gives them as the `terminal`'s `typed_ahead`.
    """
    terminal, problems = terminal or UserTerminal(hint), list[str]()
    config, bindings = _settings(pool.paths, problems)
    prefix, start = parse_prefix(config.prefix), None
    while True:
        with terminal.without_echo(), contextlib.ExitStack() as resources:
            terminal.ask_colours()
            hosts = resources.enter_context(contextlib.closing(AttachedHosts(pool, only_host)))
            if start is None and back_to and isinstance(session, str):
                chosen, running = SavedPane(pool.host, session), _running_check(hosts, problems)
                start = back_to.showing(chosen).with_only(lambda pane: pane == chosen or running(pane))  # noqa: B023
            if start is None:
                first = SavedPane(pool.host, session(terminal) if callable(session) else session)
                start = _first_layout(hosts, [first, *(SavedPane(*pane) for pane in beside)], tabs, config, problems)
                if sidebar:
                    start = replace(start, sidebar=True).with_current(replace(start.tabs[start.current], zoomed=False))
            workspace = Workspace(start, terminal.size(), hosts.model)
            resources.callback(workspace.close)
            for pane in workspace.panes.values():
                pane.started, own = callable(session), hosts.client(pane.host).pool
                pane.connection.use(own, own.connect(IfNoServer.USE_STORED if pane.session else IfNoServer.FAIL))
            if problems:
                workspace.show_notice("; ".join(problems), _PROBLEM_DURATION_S)
            with signal_pipe(terminal) as signals, terminal.raw_mode():
                reader = PrefixReader(prefix)
                relay = resources.enter_context(contextlib.closing(Relay(terminal, reader, signals)))
                relay.take_keys(terminal.typed_ahead)
                terminal.typed_ahead = b""
                result = Attachment(
                    workspace, hosts, terminal, relay, config, bindings, reader, read_only=read_only, history=history
                ).run()
            if result.reason not in ("pager", "review") or result.session is None:
                return result
            start, history, problems = workspace.saved(), False, []
            client = hosts.client(result.session.host)
            if result.reason == "review":
                if code := _review(client, result.session, terminal, problems):
                    return AttachResult("signal", result.session, code)
                continue
            lines = session_history(client, result.session).lines
        _page("\n".join(lines))


def _review(client: PooledClient, info: SessionInfo, terminal: UserTerminal, problems: list[str]) -> int:
    from ccmux_client.attach.review import run_review
    from ccmux_client.model.diff_loading import ReviewTarget, load_review

    target = ReviewTarget(info.uid, name_of(info))
    try:
        loaded = load_review(client, target)
    except CcmuxError as error:
        problems.append(str(error))
        return 0
    return run_review(client, target, loaded, terminal)


def _settings(paths: Paths, problems: list[str]) -> tuple[Config, Bindings]:
    """A typo in the config must not lock the user out of their agents."""
    config = Config()
    try:
        config = load_config(paths)
        return config, Bindings(config.prefix, config.keys)
    except CcmuxError as error:
        print(f"ccmux: {one_line(str(error))}", file=sys.stderr)
        problems.append(str(error))
        return config, Bindings(config.prefix, {})


def _first_layout(
    hosts: AttachedHosts, named: Sequence[SavedPane], in_tabs: bool, config: Config, problems: list[str]
) -> SavedLayout:
    most, kind = (limits.MAX_TABS, "tabs") if in_tabs else (limits.MAX_PANES, "panes")
    if len(named) > most:
        raise CcmuxError(f"a terminal shows at most {most} {kind}; name fewer sessions")
    alone = SavedLayout(tabs=(SavedTab(panes={0: named[0]}),), sidebar=config.sidebar, tab_bar=config.tab_bar)
    if len(named) > 1:
        found = dict.fromkeys(SavedPane(pane.host, _running_uid(hosts, pane)) for pane in named)
        if in_tabs:
            return replace(alone, tabs=tuple(SavedTab(panes={0: pane}) for pane in found))
        return alone.with_current(SavedTab(layout=in_a_row(range(len(found))), panes=dict(enumerate(found))))
    try:
        last = load_layout(hosts.paths) if named[0].session is None else None
    except CcmuxError as error:
        problems.append(str(error))
        return alone
    if last is None:
        return alone
    last = replace(last, tab_bar=last.tab_bar or config.tab_bar)
    hosts_shown = [pane.host for tab in last.tabs for pane in tab.panes.values()]
    if hosts_shown == [named[0].host] and not last.tabs[0].name:  # the server knows which session was used last
        return replace(alone, sidebar=last.sidebar or config.sidebar, tab_bar=last.tab_bar)
    return last.with_only(_running_check(hosts, problems)) or alone


def _running_uid(hosts: AttachedHosts, pane: SavedPane) -> str:
    info = hosts.client(pane.host).info(pane.session or "")
    if info.state is State.EXITED:
        raise SessionEnded(f"session {info.name} has ended; `ccmux resume {info.name}` starts it again")
    return info.uid


def _running_check(hosts: AttachedHosts, problems: list[str]) -> Callable[[SavedPane], bool]:
    """Returns a function that says whether a pane's session still runs. It asks each host once."""

    @cache
    def running(host: str | None) -> set[str]:
        try:
            sessions = hosts.client(host).ls() if hosts.only in (None, host) else []
        except CcmuxError as error:
            problems.append(str(error))
            return set()
        return {info.uid for info in sessions if info.state is not State.EXITED} - {os.environ.get("CCMUX_SESSION")}

    return lambda pane: pane.session in running(pane.host)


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
