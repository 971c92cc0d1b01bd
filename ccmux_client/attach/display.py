"""All that an attach writes to the user's terminal.

The terminal is in one of two conditions. In passthrough it gets a session's own bytes. Otherwise it is on the alternate
screen and shows a picture that is composed here. It goes back only with the first bytes of a whole new screen.
"""

import math
import os
import time
from base64 import b64encode
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ccmux.terminal.blocks import Picture, RowBlock, paint_blocks, paint_changes
from ccmux.terminal.modes import Modes
from ccmux.wire.attach import Output
from ccmux_client.attach import notify
from ccmux_client.attach.terminal import UserTerminal
from ccmux_client.attach.workspace import Arrangement, Workspace
from ccmux_client.model.labels import name_of
from ccmux_client.model.sessions import SessionKey

if TYPE_CHECKING:
    from ccmux_client.widgets.lines import Line
    from ccmux_client.widgets.palette import Palette

_ALTERNATE_SCREEN = b"\x1b[?1049h"
_ERASE = b"\x1b[H\x1b[J"
"""Before the alternate screen is left. If it has been resized, tmux would move a part of it into the history."""
_MAX_WAIT_FOR_ROWS_S = 0.15
"""How long the old picture stays while a pane's rows are on their way, so that the pane does not flash blank."""
_MIN_PANEL_INTERVAL_S = 0.1
_SIDEBAR_INTERVAL_S = 1.0


class Display:
    def __init__(self, terminal: UserTerminal, workspace: Workspace) -> None:
        self.deadline = math.inf
        """When `paint` is to be called, even if nothing has happened."""
        self.composed_at = -math.inf
        self.passed_through = False
        self._terminal = terminal
        self._workspace = workspace
        self._picture: Picture | None = None
        self._panels: list[RowBlock] = []
        self._sidebar: list[Line] = []
        self._tab_bar: Line = ()
        self._panels_drawn_at = -math.inf
        self._panels_due_at = 0.0
        self._title = b""
        self._notice = ""
        """What has been written over a passthrough screen."""

    @property
    def composing(self) -> bool:
        return self._picture is not None

    def outdate(self, *, by_user: bool) -> None:
        """Says that more than a pane's rows has changed. News from a server can be frequent, and waits a moment."""
        self._panels_due_at = min(
            self._panels_due_at, 0.0 if by_user else self._panels_drawn_at + _MIN_PANEL_INTERVAL_S
        )

    def forget_picture(self, *, and_modes: bool) -> None:
        """For when the terminal may no longer show what it was sent."""
        if self._picture and (and_modes or not self._terminal.outer.alternate):
            self._start_picture()
        elif self._picture:
            self._picture = self._picture._replace(blocks=())

    def pass_through(self, outputs: Sequence[Output]) -> None:
        """A server sends no output while it writes to the terminal itself, so this need not take the terminal back."""
        outer, pieces = self._terminal.noted, []
        for output in outputs:
            if output.fresh:
                pieces.append(_ERASE * self.composing + outer.neutral())
                self.composed_at = time.monotonic() if self._picture else self.composed_at
                self._picture, self._notice, self.passed_through = None, "", True
            outer.wrote(output.data)
            pieces.append(output.data)
        self._terminal.write_as_it_is(self._terminal.suited(b"".join(pieces)))

    def pass_effects(self, effects: bytes) -> None:
        self._write_noted(effects)

    def copy(self, text: str) -> None:
        self._terminal.write(b"\x1b]52;c;%b\x07" % b64encode(text.encode()))

    def paint(self, arrangement: Arrangement) -> None:
        workspace, pane, self.deadline = self._workspace, self._workspace.focused, math.inf
        self._show_title()
        if not workspace.view_of(workspace.focus, arrangement).passthrough:
            self._compose(arrangement)
        elif not self._picture:
            self._show_notice(workspace.notice or pane.problem)
        elif not pane.connection.current:  # no screen is coming to take the picture's place
            self._compose(arrangement)

    def sidebar_session_at(self, y: int) -> SessionKey | None:
        """As it was drawn, whatever has moved since."""
        targets = (span.target for line in self._sidebar[y : y + 1] for span in line)
        return next((target for target in targets if isinstance(target, SessionKey)), None)

    def tab_target_at(self, x: int) -> str | None:
        """As `draw_tab_bar` last drew it."""
        from ccmux_client.widgets.lines import target_at

        return target if isinstance(target := target_at(self._tab_bar, x), str) else None

    def finish(self, *, ended: bool, stay_below: bool) -> None:
        """The last screen of a program that has `ended` stays in view. `stay_below` makes room for a shell's prompt."""
        pane = self._workspace.focused
        # A quick program's rows and its end can come together, before any picture has been painted.
        if self._picture or (ended and pane.view and not pane.view.passthrough):
            rows = ["".join(f"\x1b[{x + 1}G{text}" for x, text in runs) for runs in pane.rows]
            last = "\r\n".join(rows).rstrip("\r\n") + "\r\n" if ended and any(rows) else ""
            self._terminal.write(_ERASE * self.composing + self._terminal.outer.neutral() + last.encode())
            if stay_below and not ended and self.passed_through and self._workspace.tab_count > 1:
                self._terminal.move_below()
            return
        if self._notice:
            from ccmux_client.attach.compose import notice_panel

            self._write_over([RowBlock(notice_panel(self._notice, self._workspace.size).area, ())])
        if stay_below and not ended:
            self._terminal.move_below()

    def _compose(self, arrangement: Arrangement) -> None:
        from ccmux_client.attach.compose import as_blocks, compose, draw_panels

        workspace, now = self._workspace, time.monotonic()
        loading = [since for number in arrangement.screens if (since := workspace.panes[number].loading_since)]
        if loading and now < min(loading) + _MAX_WAIT_FOR_ROWS_S:
            self.deadline = min(loading) + _MAX_WAIT_FOR_ROWS_S
            return
        if now >= self._panels_due_at or not self._picture:
            panels = draw_panels(workspace, arrangement, self._palette, time.time())
            self._sidebar = next((lines for area, lines in panels if area == arrangement.sidebar), [])
            self._tab_bar = next((lines[0] for area, lines in panels if area == arrangement.tab_bar), ())
            self._panels, self._panels_drawn_at = as_blocks(panels), now
            self._panels_due_at = min(
                now + _SIDEBAR_INTERVAL_S if arrangement.sidebar else math.inf,
                workspace.overlay.deadline if workspace.overlay else math.inf,
            )
        self.deadline, before = self._panels_due_at, self._picture or self._start_picture()
        self._picture = compose(workspace, arrangement, self._panels)
        self._terminal.write(paint_changes(before, self._picture))

    def _start_picture(self) -> Picture:
        """It opens a synchronized frame, which the first painting ends."""
        self._write_noted(self._terminal.outer.neutral() + b"\x1b[?2026h" + _ALTERNATE_SCREEN)
        self._picture = Picture((), (-1, -1), Modes())
        return self._picture

    @cached_property
    def _palette(self) -> "Palette":
        from ccmux_client.widgets.palette import Palette, palette_for

        return Palette() if os.environ.get("NO_COLOR") else palette_for(self._terminal.ask_colours())

    def _show_title(self) -> None:
        workspace, pane = self._workspace, self._workspace.focused
        if info := workspace.info(pane):
            text = f"{name_of(info)}: {pane.title}" if pane.title else name_of(info)
            if workspace.tab_count > 1:
                tab = f"{workspace.current_tab + 1}/{workspace.tab_count} {workspace.tab_name}"
                text = f"[{tab.rstrip()}] {text}"
            if (title := notify.title(workspace.model.count_waiting(), text)) != self._title:
                self._title = title
                self._terminal.write(title)

    def _show_notice(self, text: str) -> None:
        """There is no status bar, so it covers a part of the screen until the server paints that anew."""
        pane = self._workspace.focused
        if text == self._notice or pane.loading_since:
            return
        if self._notice and pane.connection.current:
            pane.repaint()
        elif text:
            from ccmux_client.attach.compose import as_blocks, notice_panel

            self._write_over(as_blocks([notice_panel(text, self._workspace.size)]))
        self._notice = text

    def _write_over(self, blocks: Sequence[RowBlock]) -> None:
        self._terminal.write(b"\x1b7\x1b[m%b\x1b8" % paint_blocks((), blocks))

    def _write_noted(self, data: bytes) -> None:
        self._terminal.outer.wrote(data)
        self._terminal.write(data)
