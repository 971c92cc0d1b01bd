"""Attaches the user's terminal: settles which sessions it starts with, and shows a history or a review on request."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Sequence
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
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, load_layout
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
    only_host: str | None = None,
    read_only: bool = False,
    history: bool = True,
    hint: str = "run it in one",
    terminal: UserTerminal | None = None,
) -> AttachResult:
    """Shows sessions until the user leaves them or the last ends. It handles signals, so it needs the main thread.

    `session` is on the pool's host, and None asks for the last layout. `beside` has the hosts and names of more
    sessions, `back_to` is a layout to show it in, and `only_host` is the value of `--host`. A caller that has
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
                wanted = back_to.showing(SavedPane(pool.host, session))
                start = wanted.with_only({wanted.focus, *_still_running(hosts, wanted, problems)})
            elif start is None:
                first = SavedPane(pool.host, session(terminal) if callable(session) else session)
                start = _first_layout(hosts, [first, *(SavedPane(*pane) for pane in beside)], config.sidebar, problems)
                start = replace(start, sidebar=True, zoomed=False) if sidebar else start
            workspace = Workspace(start, terminal.size(), hosts.model)
            resources.callback(workspace.close)
            for pane in workspace.panes.values():
                pane.started, own = callable(session), hosts.client(pane.host).pool
                pane.connection.use(own, own.connect(IfNoServer.USE_STORED if pane.session else IfNoServer.FAIL))
            if problems:
                workspace.show_notice("; ".join(problems), _PROBLEM_DURATION_S)
            with signal_pipe(terminal) as signals, terminal.raw_mode():
                relay = resources.enter_context(contextlib.closing(Relay(terminal, PrefixReader(prefix), signals)))
                relay.take_keys(terminal.typed_ahead)
                terminal.typed_ahead = b""
                result = Attachment(
                    workspace, hosts, terminal, relay, config, bindings, read_only=read_only, history=history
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


def _first_layout(hosts: AttachedHosts, named: Sequence[SavedPane], sidebar: bool, problems: list[str]) -> SavedLayout:
    if len(named) > limits.MAX_PANES:
        raise CcmuxError(f"a terminal shows at most {limits.MAX_PANES} panes; name fewer sessions")
    if len(named) > 1:
        found = (SavedPane(pane.host, _running_uid(hosts, pane)) for pane in named)
        panes = dict(enumerate(dict.fromkeys(found)))
        return SavedLayout(layout=in_a_row(list(panes)), panes=panes, sidebar=sidebar)
    alone = SavedLayout(panes={0: named[0]}, sidebar=sidebar)
    try:
        last = load_layout(hosts.paths) if named[0].session is None else None
    except CcmuxError as error:
        problems.append(str(error))
        return alone
    if last is None:
        return alone
    if len(last.panes) == 1 and next(iter(last.panes.values())).host == named[0].host:
        return replace(alone, sidebar=last.sidebar or sidebar)  # the server knows which session was used last
    kept = _still_running(hosts, last, problems)
    return last.with_only(kept) if kept else alone


def _running_uid(hosts: AttachedHosts, pane: SavedPane) -> str:
    info = hosts.client(pane.host).info(pane.session or "")
    if info.state is State.EXITED:
        raise SessionEnded(f"session {info.name} has ended; `ccmux resume {info.name}` starts it again")
    return info.uid


def _still_running(hosts: AttachedHosts, last: SavedLayout, problems: list[str]) -> list[int]:
    @cache
    def running(host: str | None) -> set[str]:
        try:
            sessions = hosts.client(host).ls() if hosts.only in (None, host) else []
        except CcmuxError as error:
            problems.append(str(error))
            return set()
        return {info.uid for info in sessions if info.state is not State.EXITED} - {os.environ.get("CCMUX_SESSION")}

    return [number for number, pane in last.panes.items() if pane.session in running(pane.host)]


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
