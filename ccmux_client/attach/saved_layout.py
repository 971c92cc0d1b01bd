"""The file that remembers the last layout, for a bare `ccmux attach`."""

import contextlib
from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.files import write_atomically
from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError
from ccmux.formats.stored import NewerFormat, Versioned, read_stored
from ccmux_client.attach.layout import Layout, panes_of, without
from ccmux_client.model.sessions import SessionKey

FORMAT = 2


class SavedPane(Struct, frozen=True):
    host: str | None
    session: str | None
    """A uid. When an attach starts it may also be a name, or None for the session that was last used."""

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.host, self.session or "")


class SavedTab(Struct, frozen=True, kw_only=True):
    layout: Layout = 0
    panes: dict[int, SavedPane]
    focus: int = 0
    zoomed: bool = False
    name: str = ""
    """Empty for a tab that goes by the name of its focused session."""

    def __post_init__(self) -> None:
        if sorted(panes_of(self.layout)) != sorted(self.panes) or self.focus not in self.panes:
            raise ValueError("its layout and its panes do not match")
        if len(self.panes) > limits.MAX_PANES:
            raise ValueError(f"it has more than {limits.MAX_PANES} panes")

    def pane_showing(self, key: SessionKey) -> int | None:
        return next((number for number, pane in self.panes.items() if pane.key == key), None)

    def with_only(self, keep: Callable[[SavedPane], bool]) -> "SavedTab | None":
        """None if no pane is kept."""
        if not (panes := {number: pane for number, pane in self.panes.items() if keep(pane)}):
            return None
        layout = self.layout
        for number in self.panes.keys() - panes.keys():
            layout = without(layout, number)
        if self.focus in panes:
            return replace(
                self, layout=layout, panes=panes, zoomed=self.zoomed and (len(panes) > 1 or panes == self.panes)
            )
        return replace(self, layout=layout, panes=panes, focus=panes_of(layout)[0], zoomed=False)


class SavedLayout(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    tabs: tuple[SavedTab, ...]
    current: int = 0
    sidebar: bool = False
    tab_bar: bool = False
    """Whether the tab bar stays on even over a single pane."""

    def __post_init__(self) -> None:
        if not 0 <= self.current < len(self.tabs):
            raise ValueError("its current tab does not exist")
        if len(self.tabs) > limits.MAX_TABS:
            raise ValueError(f"it has more than {limits.MAX_TABS} tabs")

    def with_current(self, tab: SavedTab) -> "SavedLayout":
        return replace(self, tabs=(*self.tabs[: self.current], tab, *self.tabs[self.current + 1 :]))

    def showing(self, pane: SavedPane) -> "SavedLayout":
        """The focus goes to that session's tab and pane. If the session has no pane, it takes the focused one."""
        for index, tab in enumerate(self.tabs):
            if (focus := tab.pane_showing(pane.key)) is not None:
                return replace(self, current=index).with_current(replace(tab, focus=focus))
        tab = self.tabs[self.current]
        return self.with_current(replace(tab, panes=tab.panes | {tab.focus: pane}))

    def with_only(self, keep: Callable[[SavedPane], bool]) -> "SavedLayout | None":
        """A tab that loses all its panes is left out. None if no tab is left."""
        tabs = [tab.with_only(keep) for tab in self.tabs]
        current = max(0, sum(tab is not None for tab in tabs[: self.current + 1]) - 1)
        return replace(self, tabs=tuple(filter(None, tabs)), current=current) if any(tabs) else None


class _Format1(SavedTab, frozen=True, kw_only=True):
    """Format 1 has the fields of a single tab."""

    sidebar: bool = False


def load_layout(paths: Paths) -> SavedLayout | None:
    path, advice = _path(paths), ", so the last layout is not brought back"
    if read_stored(path, Versioned, FORMAT, advice) == Versioned(format=1) and (
        old := read_stored(path, _Format1, 1, advice)
    ):
        tab = SavedTab(layout=old.layout, panes=old.panes, focus=old.focus, zoomed=old.zoomed)
        return SavedLayout(tabs=(tab,), sidebar=old.sidebar)
    return read_stored(path, SavedLayout, FORMAT, advice)


def save_layout(paths: Paths, saved: SavedLayout) -> None:
    """A layout is not worth an error, such as on a full disk."""
    try:
        if load_layout(paths) == saved:
            return
    except NewerFormat:
        return
    except CcmuxError:
        pass
    with contextlib.suppress(OSError):
        write_atomically(_path(paths), msgspec.json.encode(saved))


def _path(paths: Paths) -> str:
    return f"{paths.state}/layout.json"
