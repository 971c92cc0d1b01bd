"""All that an attached terminal shows. Commands change this, and the screen and the servers are then made to match.

Only the current tab has `Pane`s. A hidden tab is a `SavedTab`, with no connection. At a switch, the panes of the old
tab hand their connections to the new one, so that a switch does not wait for ssh and keys keep their order.
"""

import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ccmux.base import limits
from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux.terminal.blocks import Rect
from ccmux_client.attach import layout
from ccmux_client.attach.layout import Border, Split
from ccmux_client.attach.mouse import MouseEvent
from ccmux_client.attach.pane import Pane, PaneView
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, SavedTab
from ccmux_client.model.labels import name_of
from ccmux_client.model.session_list import SessionListing
from ccmux_client.model.sessions import SessionKey, SessionModel, key_of

if TYPE_CHECKING:
    from ccmux_client.widgets.lines import Line
    from ccmux_client.widgets.palette import Palette

_NOTICE_DURATION_S = 3.0
_NAME_DURATION_S = 1.5
_MIN_SIDEBAR_COLS, _MAX_SIDEBAR_COLS = 22, 34
_BAR_DURATION_S = 1.5
_BAR_DELAY_S = 0.25
"""From the prefix until the tab bar shows, so that a command which is typed at once does not leave passthrough."""


class Panel(NamedTuple):
    """A part of the terminal that ccmux draws itself."""

    area: Rect
    lines: "list[Line]"


class Overlay:
    """Covers some of the panes, until it has closed. Unless it says otherwise, it takes every key and click."""

    closed = False
    deadline = math.inf
    """When it is to be drawn again, even if nothing has happened."""

    def takes_keys(self) -> bool:
        return True

    def takes_pointer(self, event: MouseEvent) -> bool:
        return True

    def draw(self, palette: "Palette") -> Panel:
        raise NotImplementedError

    def press(self, key: str) -> None:
        raise NotImplementedError

    def point(self, event: MouseEvent) -> None:
        raise NotImplementedError

    def paste(self, text: str) -> None:
        pass


class Arrangement(NamedTuple):
    """Where everything is, on a terminal of some size."""

    screens: dict[int, Rect]
    """Of the panes that are in view."""
    frames: dict[int, Rect]
    """The same with the row for the name. Empty if one pane is shown without a border."""
    borders: list[Border]
    sidebar: Rect | None
    tab_bar: Rect | None
    """While it shows only for a moment, it lies over the pane, whose session keeps its size."""


class Workspace:
    def __init__(self, start: SavedLayout, size: tuple[int, int], model: SessionModel) -> None:
        self.size = size
        self.model = model
        self.sidebar, self.keep_tab_bar = start.sidebar, start.tab_bar
        self._tabs, self.current_tab = list(start.tabs), start.current
        """The current tab's entry is out of date. The fields below have its state."""
        tab = start.tabs[start.current]
        self.layout, self.focus, self.zoomed, self.tab_name = tab.layout, tab.focus, tab.zoomed, tab.name
        self.panes = {number: Pane(pane.host, pane.session) for number, pane in tab.panes.items()}
        self.leaving_panes: list[Pane] = []
        """The panes of a tab that was just hidden, until their servers have taken the last keys."""
        self.prefix_pressed = False
        self.tab_bar_due_at = math.inf
        """When to call `settle_tab_bar`."""
        self._tab_bar_raised = False
        self._unlisted: set[SessionKey] = set()
        """Sessions that were hidden before their servers had listed them."""
        self.closed_panes: list[Pane] = []
        """Those whose connections have yet to be ended."""
        self.overlay: Overlay | None = None
        self.terminal_has_focus = True
        self.came_from: SessionKey | None = None
        self.notice = ""
        self.notice_until = math.inf

    @property
    def focused(self) -> Pane:
        return self.panes[self.focus]

    @property
    def keys_go_to_overlay(self) -> bool:
        return self.overlay is not None and self.overlay.takes_keys()

    def info(self, pane: Pane) -> SessionInfo | None:
        return self.model.get(pane.key.uid, pane.host) or pane.info

    def listing(self, words: str = "") -> SessionListing:
        """In the sidebar's order."""
        listing = SessionListing()
        listing.filter = words
        listing.update(self.model.sessions(), self.model.down)
        return listing

    def waiting(self) -> list[SessionInfo]:
        """Those with a request. The one that has waited longest comes first."""
        asking = (info for info in self.model.sessions() if info.state is State.AWAITING_CONFIRMATION)
        return sorted((info for info in asking if info.host not in self.model.down), key=lambda info: info.state_since)

    def can_show(self, info: SessionInfo) -> bool:
        inside = SessionKey(None, os.environ.get("CCMUX_SESSION", ""))
        return info.state is not State.EXITED and info.host not in self.model.down and key_of(info) != inside

    def pane_showing(self, key: SessionKey) -> int | None:
        return next((number for number, pane in self.panes.items() if pane.key == key), None)

    @property
    def tab_count(self) -> int:
        return len(self._tabs)

    def tabs(self) -> list[SavedTab]:
        panes = {number: SavedPane(pane.host, pane.session) for number, pane in self.panes.items()}
        shown = SavedTab(layout=self.layout, panes=panes, focus=self.focus, zoomed=self.zoomed, name=self.tab_name)
        return [shown if index == self.current_tab else tab for index, tab in enumerate(self._tabs)]

    def hidden_tab_showing(self, key: SessionKey) -> int | None:
        showing = (index for index, tab in enumerate(self._tabs) if tab.pane_showing(key) is not None)
        return next((index for index in showing if index != self.current_tab), None)

    def saved(self) -> SavedLayout:
        tabs = tuple(self.tabs())
        return SavedLayout(tabs=tabs, current=self.current_tab, sidebar=self.sidebar, tab_bar=self.keep_tab_bar)

    def live_panes(self) -> list[Pane]:
        """Every pane that has a connection or needs one."""
        return [*self.panes.values(), *self.leaving_panes]

    def close(self) -> None:
        for pane in (*self.live_panes(), *self.closed_panes):
            pane.close()

    # Where things are

    def arrange(self) -> Arrangement:
        """A terminal that is too small loses the sidebar first, and then all panes but the focused one."""
        (cols, rows), (area, sidebar) = self.size, self._room_for(self.layout)
        bar = Rect(0, 0, cols, 1)
        if self.zoomed or not layout.fits(self.layout, area) or (len(self.panes) == 1 and not sidebar):
            if self.keep_tab_bar and area.y:
                return Arrangement({self.focus: Rect(0, 1, cols, rows - 1)}, {}, [], None, bar)
            raised = self.tab_count > 1 and rows > 1 and (self._tab_bar_raised or self.overlay)
            return Arrangement({self.focus: Rect(0, 0, cols, rows)}, {}, [], None, bar if raised else None)
        frames, borders = layout.arrange(self.layout, area)
        screens = {number: Rect(x, y + 1, cols, rows - 1) for number, (x, y, cols, rows) in frames.items()}
        return Arrangement(screens, frames, borders, sidebar, bar if area.y else None)

    def view_of(self, number: int, arrangement: Arrangement) -> PaneView:
        """A pane that is out of view keeps its size."""
        area, asked = arrangement.screens.get(number), self.panes[number].view
        size = (area.cols, area.rows) if area else asked.size if asked else self.size
        focused = number == self.focus
        passthrough = focused and not (arrangement.frames or arrangement.tab_bar or self.overlay)
        return PaneView(size, passthrough, passthrough or (focused and self.terminal_has_focus))

    def _room_for(self, tree: layout.Layout) -> tuple[Rect, Rect | None]:
        cols, rows = self.size
        width = min(max(cols // 5, _MIN_SIDEBAR_COLS), _MAX_SIDEBAR_COLS)
        top = int((self.keep_tab_bar or self.tab_count > 1) and layout.fits(0, Rect(0, 1, cols, rows - 1)))
        rest = Rect(width + 1, top, cols - width - 1, rows - top)
        if self.sidebar and rest.cols >= width and layout.fits(tree, rest):
            return rest, Rect(0, top, width, rows - top)
        return Rect(0, top, cols, rows - top), None

    # Changes

    def show_notice(self, text: str, seconds: float = _NOTICE_DURATION_S) -> None:
        self.notice, self.notice_until = text, time.monotonic() + seconds

    def show_name(self) -> None:
        """Says where the user is, unless a border does."""
        if not self.arrange().frames and (info := self.info(self.focused)):
            self.show_notice(name_of(info) + ", zoomed" * self.zoomed, _NAME_DURATION_S)

    def move_focus(self, number: int) -> None:
        if number != self.focus:
            self.came_from, self.focus = self.focused.key, number
            self.show_name()

    def go_to(self, key: SessionKey, *, started: bool = False) -> None:
        """Moves to the tab and pane that show the session, or else shows it in the focused pane."""
        if (number := self.pane_showing(key)) is not None:
            return self.move_focus(number)
        if (index := self.hidden_tab_showing(key)) is not None:
            self._tabs[index] = replace(self._tabs[index], focus=self._tabs[index].pane_showing(key))
            return self.switch_tab(index)
        self.came_from = self.focused.key
        if key.host == self.focused.host:
            self.focused.switch(key.uid, started=started)
        else:
            self.closed_panes.append(self.focused)
            self.panes[self.focus] = Pane(*key, started=started)
        return self.show_name()

    def check_room(self, side_by_side: bool) -> None:
        if len(self.panes) >= limits.MAX_PANES:
            raise CcmuxError(f"there are {limits.MAX_PANES} panes, which is the limit; close one")
        if not layout.fits(self._with_split(side_by_side), self._room_for(self._with_split(side_by_side))[0]):
            raise CcmuxError("there is no room for another pane")

    def split(self, side_by_side: bool, key: SessionKey, *, started: bool = False) -> None:
        self.check_room(side_by_side)
        number, self.layout, self.zoomed = max(self.panes) + 1, self._with_split(side_by_side), False
        self.panes[number] = Pane(*key, started=started)
        self.move_focus(number)

    def close_pane(self, number: int) -> None:
        """A tab's last pane closes the tab. It must not be the last pane of the last tab."""
        if len(self.panes) == 1:
            del self._tabs[self.current_tab]
            self._show_tab(max(0, self.current_tab - 1))
            return
        if number == self.focus:
            order = layout.panes_of(self.layout)
            earlier = self.pane_showing(self.came_from) if self.came_from else None
            self.came_from, self.zoomed = self.focused.key, False
            self.focus = order[abs(order.index(number) - 1)] if earlier is None or earlier == number else earlier
        self.layout = layout.without(self.layout, number)
        self.closed_panes.append(self.panes.pop(number))
        self.zoomed &= len(self.panes) > 1 or self.sidebar

    def _with_split(self, side_by_side: bool) -> layout.Layout:
        return layout.replaced(self.layout, self.focus, Split(side_by_side, self.focus, max(self.panes) + 1))

    # Tabs

    def check_tab_limit(self) -> None:
        if self.tab_count >= limits.MAX_TABS:
            raise CcmuxError(f"there are {limits.MAX_TABS} tabs, which is the limit; close one")

    def open_tab(self, key: SessionKey, *, started: bool = False) -> None:
        self.check_tab_limit()
        self._tabs.append(SavedTab(panes={0: SavedPane(*key)}))
        self.switch_tab(self.tab_count - 1)
        self.focused.started = started

    def switch_tab(self, index: int) -> None:
        """The index wraps around at either end."""
        if (index := index % self.tab_count) != self.current_tab:
            self._tabs = self.tabs()
            self._show_tab(index)

    def rename_tab(self, showing: SessionKey, name: str) -> None:
        if self.pane_showing(showing) is not None:
            self.tab_name = name
            self._raise_tab_bar()
        elif (index := self.hidden_tab_showing(showing)) is not None:
            self._tabs[index] = replace(self._tabs[index], name=name)

    def close_hidden_panes(self, ended: Callable[[SessionKey], bool]) -> None:
        """A hidden tab that loses its last pane closes too."""
        shown = {pane.key for pane in self.panes.values()}
        if kept := self.saved().with_only(lambda pane: pane.key in shown or not ended(pane.key)):
            self._tabs, self.current_tab = list(kept.tabs), kept.current

    def has_ended(self, key: SessionKey) -> bool:
        """For use once the session's host has listed its sessions."""
        info = self.model.get(key.uid, key.host)
        return info.state is State.EXITED if info else key not in self._unlisted

    def note_prefix(self, pressed: bool) -> None:
        if pressed != self.prefix_pressed:
            self.prefix_pressed = pressed
            if self.tab_count > 1 or self._tab_bar_raised:
                self.tab_bar_due_at = time.monotonic() + _BAR_DELAY_S * pressed

    def note_typing(self) -> None:
        """The first key after a switch ends the tab bar's moment, so that typing is passthrough."""
        if self._tab_bar_raised:
            self.tab_bar_due_at = 0.0

    def settle_tab_bar(self) -> None:
        self._tab_bar_raised, self.tab_bar_due_at = self.prefix_pressed, math.inf

    def _raise_tab_bar(self) -> None:
        self._tab_bar_raised, self.tab_bar_due_at = True, time.monotonic() + _BAR_DURATION_S

    def _show_tab(self, index: int) -> None:
        tab, self.came_from = self._tabs[index], self.focused.key
        self._unlisted |= {pane.key for pane in self.panes.values() if not self.model.get(pane.key.uid, pane.host)}
        spare = sorted(
            (pane for pane in self.live_panes() if not pane.closed), key=lambda pane: pane is not self.focused
        )
        self.panes, wanted = {}, {pane.key for pane in tab.panes.values()}
        for number in sorted(tab.panes, key=lambda number: number != tab.focus):
            saved = tab.panes[number]
            same = (pane for pane in spare if pane.key == saved.key)
            attached = (pane for pane in spare if pane.host == saved.host and pane.view and pane.info)
            if pane := next(same, None) or next((pane for pane in attached if pane.key not in wanted), None):
                spare.remove(pane)
                if pane.key != saved.key:
                    pane.hand_over(saved.key.uid)
            self.panes[number] = pane or Pane(saved.host, saved.session)
        self.leaving_panes, self.current_tab = spare, index
        self.layout, self.focus, self.zoomed, self.tab_name = tab.layout, tab.focus, tab.zoomed, tab.name
        self._raise_tab_bar()
