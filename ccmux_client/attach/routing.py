"""Decides who gets what the user's terminal sends. The key after the prefix is always a command. For the rest:

| Mode | Keys and pastes | The mouse |
| --- | --- | --- |
| passthrough | The program | The program, untouched |
| panes | The focused pane's program | The tab bar, a border, the sidebar, or the pane under it |
| a pop-up | The pop-up | The pop-up |
| a pane's history | The history, while its pane has the focus | The history, over its pane; else as for panes |
"""

import re
import time
from collections.abc import Callable
from functools import partial

from ccmux.terminal.keys import encode_keys
from ccmux.terminal.modes import Modes
from ccmux_client.attach import layout
from ccmux_client.attach.commands import PrefixCommands
from ccmux_client.attach.display import Display
from ccmux_client.attach.key_names import SEQUENCE, key_name
from ccmux_client.attach.mouse import MouseEvent, encode_mouse, parse_mouse, wants_mouse
from ccmux_client.attach.prefix import Pasted, PrefixReader
from ccmux_client.attach.workspace import Overlay, Workspace

_REPORT = re.compile(rb"(\x1b\[(?:[IO]|<[\d;]+[Mm]))")
_FOCUS_REPORTS = {b"\x1b[I": True, b"\x1b[O": False}
_LATE_REPORTS_S = 0.5
"""How long after a composed picture a report may still come that was meant for it, such as a button's release."""
_ARROWS_PER_WHEEL_STEP = 3


class InputRouter:
    def __init__(
        self,
        workspace: Workspace,
        display: Display,
        commands: PrefixCommands,
        prefix: PrefixReader,
        changed: Callable[[], None],
    ) -> None:
        """`changed` is called after whatever may have changed the workspace, before any later key is sent."""
        self._workspace = workspace
        self._display = display
        self._commands = commands
        self._prefix = prefix
        self._changed = changed
        self._grab: Callable[[MouseEvent], None] | None = None
        """What takes the mouse from a button's press until its release."""

    @property
    def reports_end_at(self) -> float:
        return self._display.composed_at + _LATE_REPORTS_S

    def note_prefix(self) -> None:
        self._workspace.note_prefix(self._prefix.waiting)

    def route(self, typed: bytes | str) -> None:
        workspace, display = self._workspace, self._display
        if isinstance(typed, str):
            workspace.overlay, workspace.terminal_has_focus, self._grab = None, True, None
            self._commands.run(typed)
            self._changed()
        elif workspace.overlay and workspace.keys_go_to_overlay:
            self._to_overlay(workspace.overlay, typed)
        elif isinstance(typed, Pasted) or not (display.composing or time.monotonic() < self.reports_end_at):
            workspace.focused.type(typed)
            workspace.note_typing()
        else:
            self._to_panes(typed)

    def _to_overlay(self, overlay: Overlay, typed: bytes) -> None:
        rest = b""
        if isinstance(typed, Pasted):
            overlay.paste(typed.text)
        else:
            for found in SEQUENCE.finditer(typed):
                if event := parse_mouse(found[0]):
                    self._point(event)
                elif found[0] in _FOCUS_REPORTS:
                    self._workspace.terminal_has_focus = _FOCUS_REPORTS[found[0]]
                elif name := key_name(found[0]):
                    self._commands.guarded(partial(overlay.press, name))
                if overlay.closed or overlay is not self._workspace.overlay or not overlay.takes_keys():
                    rest = typed[found.end() :]
                    break
        self._changed()
        if rest:
            self.route(rest)

    def _to_panes(self, typed: bytes) -> None:
        for piece in filter(None, _REPORT.split(typed)):
            if self._workspace.keys_go_to_overlay:
                self.route(piece)
            elif piece in _FOCUS_REPORTS:
                self._set_terminal_focus(_FOCUS_REPORTS[piece])
            elif event := parse_mouse(piece):
                self._point(event)
            else:
                self._set_terminal_focus(True)
                self._workspace.focused.type(piece)
                self._workspace.note_typing()

    def _set_terminal_focus(self, focused: bool) -> None:
        if focused != self._workspace.terminal_has_focus:
            self._workspace.terminal_has_focus = focused
            self._changed()

    def _point(self, event: MouseEvent) -> None:
        overlay, action = self._workspace.overlay, event.action
        if self._grab and action in ("drag", "release"):
            grab, self._grab = self._grab, self._grab if action == "drag" else None
            grab(event)
        elif overlay and overlay.takes_pointer(event):
            self._commands.guarded(partial(overlay.point, event))
            self._changed()
        elif (bar := self._workspace.arrange().tab_bar) and bar.contains(event.x, event.y):
            self._point_at_tab_bar(event)
        elif action == "press":
            self._grab = self._press(event)
            self._changed()
            if self._grab:
                self._grab(event)
        elif action not in ("drag", "release"):
            screens = self._workspace.arrange().screens
            for number in (number for number, area in screens.items() if area.contains(event.x, event.y)):
                self._hover(number, event)

    def _point_at_tab_bar(self, event: MouseEvent) -> None:
        workspace, commands = self._workspace, self._commands
        if event.action in ("wheel up", "wheel down"):
            action = commands.actions["next_tab" if event.action == "wheel down" else "previous_tab"]
        elif event.action == "press" and event.left_button and (target := self._display.tab_target_at(event.x)):
            action = commands.actions["new_tab"] if target == "new" else partial(workspace.switch_tab, int(target))
        else:
            return
        self._prefix.cancel()  # the prefix may have brought up the bar, and the next key is then no command
        self.note_prefix()
        workspace.overlay = None
        commands.guarded(action)
        self._changed()

    def _press(self, event: MouseEvent) -> Callable[[MouseEvent], None] | None:
        workspace, arrangement = self._workspace, self._workspace.arrange()
        if arrangement.sidebar and arrangement.sidebar.contains(event.x, event.y):
            if key := self._display.sidebar_session_at(event.y - arrangement.sidebar.y):
                self._commands.guarded(partial(self._commands.go_to, key))
            return None
        frames = arrangement.frames or arrangement.screens
        number = next((number for number, frame in frames.items() if frame.contains(event.x, event.y)), None)
        if number is not None:
            workspace.move_focus(number)
            if arrangement.screens[number].contains(event.x, event.y):
                if wants_mouse(workspace.focused.screen.modes):
                    return partial(self._send, number)
                return partial(self._start_selecting, number, event) if event.left_button else None
        borders = (index for index, border in enumerate(arrangement.borders) if border.area.contains(event.x, event.y))
        return next((partial(self._drag_border, index) for index in borders), None)

    def _hover(self, number: int, event: MouseEvent) -> None:
        """The wheel, or a move with no button. As in a terminal, the wheel scrolls whatever the program does not."""
        pane = self._workspace.panes[number]
        if wants_mouse(pane.screen.modes):
            self._send(number, event)
        elif pane.screen.alternate and event.action in ("wheel up", "wheel down"):
            arrow = event.action.removeprefix("wheel ")
            keys = encode_keys([arrow] * _ARROWS_PER_WHEEL_STEP, Modes(private=set(pane.screen.modes)))
            self._type_into(number, keys)
        elif event.action == "wheel up":
            self._commands.guarded(lambda: self._commands.open_history(number).point(event))
            self._changed()

    def _send(self, number: int, event: MouseEvent) -> None:
        if area := self._workspace.arrange().screens.get(number):
            pane = self._workspace.panes[number]
            x, y = min(max(event.x - area.x, 0), area.cols - 1), min(max(event.y - area.y, 0), area.rows - 1)
            if report := encode_mouse(event._replace(x=x, y=y), pane.screen.modes):
                self._type_into(number, report)

    def _type_into(self, number: int, data: bytes) -> None:
        pane = self._workspace.panes[number]
        pane.type(data)
        if number != self._workspace.focus:
            pane.tell_watching()  # the server takes any input to mean that the user is here

    def _start_selecting(self, number: int, pressed: MouseEvent, event: MouseEvent) -> None:
        if event.action == "drag" and number in self._workspace.panes:
            self._grab = None
            self._commands.guarded(lambda: self._commands.open_history(number).start_drag(pressed, event))
            self._changed()

    def _drag_border(self, index: int, event: MouseEvent) -> None:
        workspace = self._workspace
        for border in workspace.arrange().borders[index : index + 1] if event.action == "drag" else ():
            workspace.layout = layout.with_border_at(workspace.layout, border, event.x, event.y)
            self._changed()
