"""The pop-up that asks for a tab's name."""

from ccmux.base import limits
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_client.attach.popup import CLOSING_KEYS, Popup
from ccmux_client.attach.workspace import Panel, Workspace
from ccmux_client.widgets.form import Field
from ccmux_client.widgets.lines import BOLD, DIM, Span
from ccmux_client.widgets.palette import Palette


class TabNamePopup(Popup):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._session = workspace.focused.key
        """Identifies the tab, since tabs may close while the user types."""
        self._field = Field("", workspace.tab_name, placeholder="empty for the session's name")

    def press(self, key: str) -> None:
        if key == "enter":
            if len(name := one_line(self._field.text)) > limits.TAB_NAME_CHARS:
                raise CcmuxError(f"a tab's name has at most {limits.TAB_NAME_CHARS} characters")
            self._workspace.rename_tab(self._session, name)
        self.closed = key in ("enter", *CLOSING_KEYS)
        self._field.press(key)

    def paste(self, text: str) -> None:
        self._field.insert(text)

    def draw(self, palette: Palette) -> Panel:
        width, _ = self._room(limits.TAB_NAME_CHARS + 4)
        heading = Span("─ ", DIM), Span("Name this tab ", BOLD)
        rows = [(Span(" "), *row) for row in self._field.draw(width - 2, True)]
        return self._boxed([heading, *rows], [("enter", "rename"), ("esc", "cancel")], width, DIM)
