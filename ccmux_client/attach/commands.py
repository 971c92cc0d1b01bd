"""What each key after the prefix does. An action changes the workspace, and draws nothing."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ccmux.base.text import from_wire, wire_environment
from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux.wire.sessions import New
from ccmux_client.attach import layout
from ccmux_client.attach.bindings import DIRECTIONS, Bindings
from ccmux_client.attach.hosts import AttachedHosts
from ccmux_client.attach.workspace import Workspace
from ccmux_client.model.answers import AnswerChoice, ShownRequest
from ccmux_client.model.history import session_history
from ccmux_client.model.labels import name_of
from ccmux_client.model.remedies import worded
from ccmux_client.model.sessions import SessionKey, key_of, most_urgent_first

if TYPE_CHECKING:  # overlays are loaded when one opens, so that a plain attach does not pay for them
    from ccmux_client.attach.history import HistoryView

_RESIZE_STEPS = {"left": (-5, 0), "right": (5, 0), "up": (0, -2), "down": (0, 2)}
_CELL_ASPECT = 2.5
"""A pane whose columns are this many times its rows looks about square."""


class PrefixCommands:
    def __init__(
        self,
        workspace: Workspace,
        hosts: AttachedHosts,
        bindings: Bindings,
        *,
        read_only: bool,
        leave: Callable[[str], None],
        copy: Callable[[str], None],
        post: Callable[[Callable[[], None]], None],
    ) -> None:
        """`leave` ends the attach for a reason, `copy` sets the clipboard, and `post` is as in `Relay`."""
        self._workspace = workspace
        self._hosts = hosts
        self._bindings = bindings
        self._read_only = read_only
        self._leave = leave
        self._copy = copy
        self._post = post
        self.actions: dict[str, Callable[[], None]] = {
            "detach": partial(leave, "detached"),
            "dashboard": partial(leave, "dashboard"),
            "pager": partial(leave, "pager"),
            "review": self._leave_for_review,
            "sidebar": self._toggle_sidebar,
            "request": self._open_request,
            "most_urgent": self._go_to_most_urgent,
            "next": partial(self._go_to_adjacent, 0),
            "previous": partial(self._go_to_adjacent, -1),
            "last": self._go_back,
            **{f"session_{number}": partial(self._go_to_number, number) for number in range(1, 10)},
            "split_right": partial(self._ask_split, True),
            "split_down": partial(self._ask_split, False),
            "shell": self._split_off_shell,
            "next_pane": self._focus_next,
            **{f"focus_{way}": partial(self._focus_towards, way) for way in DIRECTIONS},
            **{f"resize_{way}": partial(self._move_border, *_RESIZE_STEPS[way]) for way in DIRECTIONS},
            "zoom": self._zoom,
            "close": self._close_pane,
            "new_tab": self._ask_new_tab,
            "next_tab": partial(self._step_tab, 1),
            "previous_tab": partial(self._step_tab, -1),
            "rename_tab": self._ask_tab_name,
            "tab_bar": self._toggle_tab_bar,
            "history": lambda: self.open_history(workspace.focus).start_search(),
            "again": lambda: workspace.go_to(self._start(shell=False), started=True),
            "help": self._list_keys,
        }

    def run(self, key: str) -> None:
        if action := self._bindings.actions.get(key):
            self.guarded(self.actions[action])

    def guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except CcmuxError as error:
            self._workspace.show_notice(str(error))

    # Going to a session

    def go_to(self, key: SessionKey) -> None:
        self._workspace.go_to(self._checked(key))

    def _checked(self, key: SessionKey) -> SessionKey:
        workspace = self._workspace
        if (info := workspace.model.get(key.uid, key.host)) is None:
            raise CcmuxError("that session is gone")
        if info.state is State.EXITED:
            raise CcmuxError(f"{name_of(info)} has ended; `ccmux resume {name_of(info)}` starts it again")
        if not workspace.can_show(info) and workspace.pane_showing(key) is None:
            raise CcmuxError(workspace.model.down.get(key.host) or f"this terminal is inside {name_of(info)}")
        return key

    def _others(self) -> list[SessionInfo]:
        """In the order that they started, beginning after the focused one."""
        workspace, current = self._workspace, self._workspace.focused.key
        sessions = [info for info in workspace.model.sessions() if key_of(info) == current or workspace.can_show(info)]
        here = next((index for index, info in enumerate(sessions) if key_of(info) == current), -1)
        return sessions[here + 1 :] + sessions[: max(here, 0)]

    def _go_to_adjacent(self, index: int) -> None:
        """Those in other panes are passed over, so that one pane can leaf through the rest."""
        others = [key_of(info) for info in self._others()]
        shown = {pane.key for tab in self._workspace.tabs() for pane in tab.panes.values()}
        if not (choices := [key for key in others if key not in shown] or others):
            raise CcmuxError("there is no other running session")
        self.go_to(choices[index])

    def _go_to_most_urgent(self) -> None:
        if not (waiting := most_urgent_first(self._others())):
            raise CcmuxError("no other session is waiting")
        self.go_to(key_of(waiting[0]))

    def _go_back(self) -> None:
        if self._workspace.came_from is None:
            raise CcmuxError("you have been in no other session yet")
        self.go_to(self._workspace.came_from)

    def _go_to_number(self, number: int) -> None:
        if number > len(order := self._workspace.listing().order):
            raise CcmuxError(f"there is no session {number}")
        self.go_to(key_of(order[number - 1]))
        self._workspace.show_name()

    # Panes

    def _toggle_sidebar(self) -> None:
        workspace = self._workspace
        workspace.sidebar, workspace.zoomed = not workspace.arrange().sidebar, False
        if workspace.sidebar and not workspace.arrange().sidebar:
            workspace.sidebar = False
            raise CcmuxError("there is no room for the sidebar")

    def _ask_split(self, side_by_side: bool) -> None:
        self._workspace.check_room(side_by_side)
        self._ask_session("Show in the new pane", partial(self._workspace.split, side_by_side))

    def _ask_session(self, heading: str, show: Callable[..., None]) -> None:
        """`show` takes a session's key, and `started` if the session is new."""
        from ccmux_client.attach.picker import SessionPicker

        starters = {
            "A shell in this folder": lambda: show(self._start(shell=True), started=True),
            "The same command again": lambda: show(self._start(shell=False), started=True),
        }
        self._workspace.overlay = SessionPicker(self._workspace, heading, show, starters)

    def _split_off_shell(self) -> None:
        area = self._workspace.arrange().screens[self._workspace.focus]
        side_by_side = area.cols > 2 * _CELL_ASPECT * area.rows
        self._workspace.check_room(side_by_side)
        self._workspace.split(side_by_side, self._start(shell=True), started=True)

    def _start(self, *, shell: bool) -> SessionKey:
        """It waits for the server, so that the keys which follow go to the new session and not to an agent."""
        self._check_writable()
        info, size = self._reachable(self._workspace.focus), self._workspace.size
        client = self._hosts.client(info.host)
        if shell:
            return SessionKey(info.host, client.new([], cwd=from_wire(info.cwd), size=size).uid)
        env = None if info.host else wire_environment(os.environ)
        return SessionKey(info.host, client.pool.request(New(like=info.uid, env=env, size=size)).info.uid)

    def _focus_next(self) -> None:
        order = layout.panes_of(self._workspace.layout)
        self._workspace.move_focus(order[(order.index(self._workspace.focus) + 1) % len(order)])

    def _focus_towards(self, direction: str) -> None:
        workspace = self._workspace
        workspace.zoomed = False
        frames = workspace.arrange().frames
        if frames and (number := layout.neighbour(frames, workspace.focus, direction)) is not None:
            workspace.move_focus(number)

    def _move_border(self, across: int, down: int) -> None:
        workspace = self._workspace
        around = [
            border
            for border in workspace.arrange().borders
            if border.split.side_by_side == bool(across) and workspace.focus in layout.panes_of(border.split)
        ]
        for border in around[-1:]:
            workspace.layout = layout.with_border_at(
                workspace.layout, border, border.area.x + across, border.area.y + down
            )

    def _zoom(self) -> None:
        workspace = self._workspace
        if len(workspace.panes) == 1 and not workspace.sidebar:
            raise CcmuxError("this is the only pane")
        workspace.zoomed = not workspace.zoomed
        workspace.show_name()

    def _close_pane(self) -> None:
        if len(self._workspace.panes) == self._workspace.tab_count == 1:
            raise CcmuxError("this is the only pane" + self._bindings.hint("detach", "detaches"))
        self._workspace.close_pane(self._workspace.focus)
        self._workspace.show_name()

    # Tabs

    def _ask_new_tab(self) -> None:
        self._workspace.check_tab_limit()
        self._ask_session("Show in the new tab", self._workspace.open_tab)

    def _step_tab(self, step: int) -> None:
        if self._workspace.tab_count == 1:
            raise CcmuxError("this is the only tab" + self._bindings.hint("new_tab", "opens another"))
        self._workspace.switch_tab(self._workspace.current_tab + step)

    def _ask_tab_name(self) -> None:
        from ccmux_client.attach.tab_name import TabNamePopup

        self._workspace.overlay = TabNamePopup(self._workspace)

    def _toggle_tab_bar(self) -> None:
        workspace = self._workspace
        workspace.keep_tab_bar = not workspace.keep_tab_bar
        workspace.show_notice("The tab bar stays on" if workspace.keep_tab_bar else "The tab bar shows when needed")

    # Overlays

    def open_history(self, number: int) -> "HistoryView":
        from ccmux_client.attach.history import HistoryView

        def copy(text: str) -> None:
            self._copy(text)
            lines = text.count("\n") + 1
            self._workspace.show_notice(f"Copied {lines} lines" if lines > 1 else f"Copied {len(text)} characters")

        info = self._reachable(number)
        view = HistoryView(self._workspace, number, session_history(self._hosts.client(info.host), info), copy)
        self._workspace.overlay = view
        return view

    def _open_request(self) -> None:
        from ccmux_client.attach.request_popup import RequestPopup
        from ccmux_client.model.answers import AnswerGuard, fetch_in_thread

        self._check_writable()
        if not (waiting := self._workspace.waiting()):
            raise CcmuxError("no request is waiting")
        self._workspace.notice = ""
        guard = AnswerGuard(fetch_in_thread(self._hosts.background_client, lambda: self._post(lambda: None)))
        self._workspace.overlay = RequestPopup(self._workspace, waiting[0], guard, self._send_answer)

    def _send_answer(
        self, shown: ShownRequest, choice: AnswerChoice, text: str | None, done: Callable[[str | None], None]
    ) -> None:
        client = self._hosts.background_client(shown.key.host)

        def work() -> None:
            try:
                shown.answer(client, choice, text)
            except (CcmuxError, OSError) as error:
                self._post(partial(done, worded(error, "popup")))
            else:
                self._post(partial(done, None))

        threading.Thread(target=work, name="answer", daemon=True).start()

    def _leave_for_review(self) -> None:
        self._check_writable()
        self._reachable(self._workspace.focus)
        self._leave("review")

    def _list_keys(self) -> None:
        from ccmux_client.attach.popup import KeyList

        self._workspace.overlay = KeyList(self._workspace, self._bindings)

    def _check_writable(self) -> None:
        if self._read_only:
            raise CcmuxError("this terminal only watches")

    def _reachable(self, number: int) -> SessionInfo:
        pane = self._workspace.panes[number]
        if not (pane.connection.current and (info := self._workspace.info(pane))):
            raise CcmuxError("this pane is not connected")
        return info
