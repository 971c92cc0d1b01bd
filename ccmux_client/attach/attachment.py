"""The loop of an attach.

Keys change the `Workspace`, or go to a pane. After each change, every pane tells its server what differs from what it
last asked for, and the `Display` paints what differs from what it last painted. So no command needs to know about
connections or escape sequences.
"""

import contextlib
import math
import os
import signal
import time
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ccmux.base.message import Failure, Message
from ccmux.base.text import one_line, to_wire
from ccmux.config.settings import Config
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import Alert, Event, SessionExited, SessionInfo, SessionRemoved, Snapshot, StateChanged
from ccmux.wire.attach import Attach, Attached, Ended, Notice, Output, PaneScreen, Title
from ccmux.wire.server import Goodbye
from ccmux_client.attach import notify
from ccmux_client.attach.bindings import Bindings
from ccmux_client.attach.commands import PrefixCommands
from ccmux_client.attach.display import Display
from ccmux_client.attach.hosts import AttachedHosts
from ccmux_client.attach.lending import Lending
from ccmux_client.attach.pane import Pane, PaneView
from ccmux_client.attach.prefix import PrefixReader
from ccmux_client.attach.relay import Relay
from ccmux_client.attach.routing import InputRouter
from ccmux_client.attach.saved_layout import SavedLayout, save_layout
from ccmux_client.attach.terminal import UserTerminal
from ccmux_client.attach.workspace import Workspace
from ccmux_client.model.hosts import with_host
from ccmux_client.model.labels import full_name, name_of, request_title
from ccmux_client.model.remedies import worded
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.transport.connection import for_host

_REQUEST_NOTICE_S = 5.0
_MAX_NOTICE_SUBJECT_COLS = 40


class AttachResult(NamedTuple):
    """Why it ended: `detached`, `ended`, `stopped`, `signal`, or for the `dashboard`, `pager` or `review`."""

    reason: str
    session: SessionInfo | None
    code: int = 0
    layout: SavedLayout | None = None
    """What to come back to from the dashboard."""


class Attachment:
    def __init__(
        self,
        workspace: Workspace,
        hosts: AttachedHosts,
        terminal: UserTerminal,
        relay: Relay,
        config: Config,
        bindings: Bindings,
        prefix: PrefixReader,
        *,
        read_only: bool,
        history: bool,
    ) -> None:
        self._workspace = workspace
        self._hosts = hosts
        self._terminal = terminal
        self._relay = relay
        self._config = config
        self._bindings = bindings
        self._read_only = read_only
        self._history = history
        """Whether the next passthrough is to fill the terminal's scrollback, as only the first does."""
        self._display = display = Display(terminal, workspace)
        commands = PrefixCommands(
            workspace, hosts, bindings, read_only=read_only, leave=self._leave, copy=display.copy, post=relay.post
        )
        self._router = InputRouter(workspace, display, commands, prefix, self._take_change)
        self._lending = Lending(terminal, relay, self._take_received)
        self._arrangement = workspace.arrange()
        self._unpainted = True
        self._saved = workspace.saved() if len(workspace.panes) == workspace.tab_count == 1 else None
        self._announced: tuple[SessionKey, str] | None = None
        """The session and the text of the latest notice about a request."""
        self._result: AttachResult | None = None

    def run(self) -> AttachResult:
        workspace, relay = self._workspace, self._relay
        self._hosts.follow(lambda event: relay.post(partial(self._take_event, event)))
        self._take_change()
        readable: list[Pane] = []
        while not (result := self._handle(readable)):
            self._paint_if_due()
            self._lending.update(self._sole_pane(), self._router.reports_end_at)
            self._router.note_prefix()  # it may have come back with the terminal
            deadline = min(
                self._display.deadline, workspace.notice_until, workspace.tab_bar_due_at, self._lending.deadline
            )
            readable = relay.wait(workspace.live_panes(), deadline)
        self._lending.take_back()
        if result.reason not in ("ended", "stopped"):
            self._save_layout()  # again, in case another terminal has saved its own since
        with contextlib.suppress(OSError):  # the terminal may have gone
            self._display.finish(
                ended=result.reason == "ended", stay_below=result.reason not in ("dashboard", "pager", "review")
            )
        return result

    def _handle(self, readable: list[Pane]) -> AttachResult | None:
        relay = self._relay
        self._router.note_prefix()
        while relay.typed and not self._result:
            self._router.route(relay.typed.popleft())
        for pane in readable:
            self._read(pane)
        while relay.posted and not self._result:
            relay.posted.popleft()()
            self._reconcile(by_user=False)
        while relay.signals and not self._result:
            self._take_signal(relay.signals.popleft())
        return self._result

    def _sole_pane(self) -> Pane | None:
        """The pane that is in passthrough, if one is."""
        pane = self._workspace.focused
        is_alone = pane.view and pane.view.passthrough and not (self._display.composing or self._workspace.overlay)
        return pane if is_alone else None

    def _leave(self, reason: str, code: int = 0) -> None:
        workspace = self._workspace
        layout = workspace.saved() if reason == "dashboard" else None
        self._result = self._result or AttachResult(reason, workspace.info(workspace.focused), code, layout)

    def _take_signal(self, number: signal.Signals) -> None:
        if number not in (signal.SIGWINCH, signal.SIGCONT):
            return self._leave("signal", 128 + number)
        self._terminal.make_raw()  # a shell resets the line while its job is stopped
        size, pane = self._terminal.size(), self._workspace.focused
        if pane.view and pane.view.passthrough and size == self._workspace.size:
            pane.repaint()
        self._workspace.size = size
        self._display.forget_picture(and_modes=number == signal.SIGCONT)
        return self._reconcile()

    # Making the servers and the screen match the workspace

    def _take_change(self) -> None:
        """Only the user's changes are saved, so the layout outlasts a server that stops, and is back after `resume`."""
        self._reconcile()
        if self._workspace.saved() != self._saved:
            self._save_layout()

    def _save_layout(self) -> None:
        self._saved = self._workspace.saved()
        if not self._read_only:
            save_layout(self._hosts.paths, self._saved)

    def _reconcile(self, *, by_user: bool = True) -> None:
        workspace = self._workspace
        if workspace.overlay and workspace.overlay.closed:
            workspace.overlay = None
        while workspace.closed_panes:
            workspace.closed_panes.pop().close()
        self._arrangement = workspace.arrange()
        for number, pane in workspace.panes.items():
            if pane.connection.current:
                view = workspace.view_of(number, self._arrangement)
                pane.ask(view, partial(self._request, pane.host, view.passthrough))
            elif not pane.connecting:
                self._hosts.connect_later(pane, self._relay.post, partial(self._end_pane, pane))
        workspace.leaving_panes = [pane for pane in workspace.leaving_panes if self._deliver_last_keys(pane)]
        self._keep_keys_in_order()
        self._display.outdate(by_user=by_user)
        self._unpainted = True

    def _keep_keys_in_order(self) -> None:
        """A session that has moved to another connection must first get the keys that went over the earlier one."""
        panes = self._workspace.panes.values()
        for pane in (pane for pane in self._workspace.live_panes() if pane.left):
            if any(other is not pane and other.host == pane.host and other.session in pane.left for other in panes):
                pane.wait_for_earlier_keys()
                self._relay.post(partial(self._take_received, pane))

    def _deliver_last_keys(self, pane: Pane) -> bool:
        """For a pane of a hidden tab. Closes the pane and returns False once no key can be on its way."""
        if pane.connection.current:
            if not pane.view:
                pane.ask(PaneView(self._workspace.size, False, False), partial(self._request, pane.host, False))
            pane.release()
        if pane.closed or not (pane.unanswered or pane.connection.unsent_bytes):
            pane.close()
        elif not (pane.connection.current or pane.connecting):
            self._hosts.connect_later(pane, self._relay.post, partial(self._end_pane, pane))
        return not pane.closed

    def _request(self, host: str | None, passthrough: bool) -> Attach:
        """What every request of this client says."""
        history, self._history = self._history and passthrough, self._history and not passthrough
        return Attach(
            cols=0,
            rows=0,
            read_only=self._read_only,
            history=history,
            colours=self._terminal.ask_colours(),
            ssh_auth_sock=None if host else to_wire(os.environ.get("SSH_AUTH_SOCK", "")),
            inside=None if host else os.environ.get("CCMUX_SESSION"),
        )

    def _paint_if_due(self) -> None:
        workspace, now = self._workspace, time.monotonic()
        if now >= workspace.notice_until:
            workspace.notice, workspace.notice_until = "", math.inf
            self._reconcile()
        if now >= workspace.tab_bar_due_at:
            workspace.settle_tab_bar()
            self._reconcile()
        while self._unpainted or now >= self._display.deadline:
            self._unpainted = False
            self._display.paint(self._arrangement)
            if workspace.overlay and workspace.overlay.closed:
                self._reconcile()

    # What the servers send

    def _read(self, pane: Pane) -> None:
        if self._result or not pane.connection.current:
            return
        try:
            pane.connection.current.fill()
        except NoServer:
            if pane.info is None and len(self._workspace.panes) == self._workspace.tab_count == 1:
                raise
            pane.disconnect()
            self._reconcile()
        self._take_received(pane)

    def _take_received(self, pane: Pane) -> None:
        outputs: list[Output] = []
        for message in pane.connection.received():
            if isinstance(message, Output):
                if pane.take_output(message):
                    outputs.append(message)
                    self._unpainted |= message.fresh
                continue
            if outputs:
                self._display.pass_through(outputs)
                outputs = []
            if not self._lending.is_own(pane, message):
                self._take_message(pane, message)
        if outputs:
            self._display.pass_through(outputs)

    def _take_message(self, pane: Pane, message: Message) -> None:
        workspace, self._unpainted = self._workspace, True
        match message:
            case PaneScreen():
                if not pane.unanswered:
                    pane.take_screen(message)
                if message.effects:
                    self._display.pass_effects(message.effects)
            case Event():
                self._take_event(with_host(message, pane.host))
                self._display.outdate(by_user=False)
            case Title(text=text) if not pane.unanswered:
                pane.title = text
                self._display.outdate(by_user=False)
            case Attached(panes=False):  # such a server would never answer a request for a pane
                self._end_pane(pane, CcmuxError("this server is too old to attach to; run `ccmux server restart`"))
            case Attached():
                pane.take_attached(message)
                self._reconcile()
            case Notice(text=text):
                workspace.show_notice(f"{pane.host}: {text}" if pane.host else text)
                self._reconcile()
            case Failure():
                if not pane.take_refusal():
                    self._end_pane(pane, for_host(message, pane.host).as_error())
                elif not pane.handed_over:  # or else it is about a tab that the user has left
                    workspace.show_notice(worded(message.as_error(), "popup"))
                    self._reconcile()
            case Ended(info=info) if info.uid == pane.session:
                status = 128 + info.signal if info.signal else 1 if info.exit_code is None else info.exit_code
                self._end_pane(pane, AttachResult("ended", replace(info, host=pane.host), status))
            case Goodbye(reason="stop"):
                workspace.close_hidden_panes(lambda key: key.host == pane.host)
                self._end_pane(pane, AttachResult("stopped", workspace.info(pane)))
            case Goodbye():
                pane.disconnect()
                self._reconcile()

    def _take_event(self, event: Event) -> None:
        model = self._workspace.model
        before = model.get(event.uid, event.host) if isinstance(event, StateChanged) else None
        if not self._hosts.apply(event):
            return
        if self._workspace.tab_count > 1:
            self._update_hidden_tabs(event)
        if isinstance(event, Alert):
            heading = full_name(event.host, event.session)
            self._terminal.write(notify.notification(self._config.notify.terminal, heading, event.text))
        elif before and (info := model.get(before.uid, before.host)):
            self._announce_request(before, info)

    def _update_hidden_tabs(self, event: Event) -> None:
        """A hidden tab has no connection, so only events say that its sessions have ended or need the user."""
        workspace = self._workspace
        if isinstance(event, Snapshot):
            workspace.close_hidden_panes(lambda key: key.host == event.host and workspace.has_ended(key))
            self._reconcile()
        elif isinstance(event, SessionExited | SessionRemoved | Alert):
            key, name = SessionKey(event.host, event.uid), full_name(event.host, event.session)
            if (index := workspace.hidden_tab_showing(key)) is None:
                return
            if not isinstance(event, Alert):
                workspace.close_hidden_panes(lambda other: other == key)
                workspace.show_notice(f"{name} has ended")
            elif self._announced != (key, workspace.notice):
                hint = self._bindings.hint("most_urgent", "goes to the most urgent")
                workspace.show_notice(f"{name}, in tab {index + 1}, needs you{hint}", _REQUEST_NOTICE_S)
            self._reconcile()

    def _announce_request(self, before: SessionInfo, info: SessionInfo) -> None:
        """The notice follows the request's text as that is drawn, and goes when the request does."""
        workspace, key, request = self._workspace, key_of(info), info.confirmation
        announced = self._announced == (key, workspace.notice)
        if request is None:
            workspace.notice_until = 0.0 if announced else workspace.notice_until
            return
        # A pane's new size wraps a request anew, which can give it another id.
        replaced = before.confirmation and before.confirmation.id != request.id and workspace.pane_showing(key) is None
        if (announced or replaced or not before.confirmation) and key != workspace.focused.key:
            waiting = len(workspace.waiting())
            title = request_title(info, request)
            hint = self._bindings.hint("request", f"opens the oldest of {waiting}" if waiting > 1 else "opens it")
            room = min(max(8, workspace.size[0] - len(title + hint) - 4), _MAX_NOTICE_SUBJECT_COLS)
            subject = f": {one_line(request.subject, room)}" if request.subject else ""
            workspace.show_notice(title + subject + hint, _REQUEST_NOTICE_S)
            self._announced = key, workspace.notice

    def _end_pane(self, pane: Pane, why: AttachResult | CcmuxError) -> None:
        """The end of the last tab's last pane is the end of the attach."""
        workspace = self._workspace
        if isinstance(why, NoServer):
            workspace.close_hidden_panes(lambda key: key.host == pane.host)
        if pane not in workspace.panes.values():
            if pane.connection.unsent_bytes and not pane.connection.current:
                workspace.show_notice(f"the last keys for a hidden tab did not arrive: {_explain(why)}")
            pane.close()
            self._reconcile()
        elif len(workspace.panes) > 1 or workspace.tab_count > 1:
            if isinstance(why, CcmuxError) or why.reason == "stopped":
                pane.close()  # so that no other tab takes over its connection
            workspace.close_pane(next(number for number, other in workspace.panes.items() if other is pane))
            workspace.show_notice(_explain(why))
            self._reconcile()
        elif isinstance(why, CcmuxError):
            raise why
        else:
            self._result = self._result or why


def _explain(why: AttachResult | CcmuxError) -> str:
    if isinstance(why, CcmuxError):
        return str(why)
    name = name_of(why.session) if why.session else "a session"
    if why.reason == "stopped":
        return f"the server of {name} has stopped"
    return f"{name} has ended: {why.session.description}" if why.code and why.session else f"{name} has ended"
