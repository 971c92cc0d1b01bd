"""The colours that ccmux draws with, which are the terminal's own, and how each state looks."""

from typing import NamedTuple

from rich.style import Style

from ccmux.events import SessionInfo
from ccmux.terminal.colours import Colours, is_light
from ccmux_client.model.labels import ATTENTION_MARKS, is_busy, state_word
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN


class Palette(NamedTuple):
    coloured: bool = False
    waiting: Style = BOLD
    failed: Style = BOLD
    done: Style = PLAIN
    busy: Style = PLAIN
    added: Style = PLAIN
    removed: Style = PLAIN
    selected: Style = Style(reverse=True, dim=False)
    is_light: bool | None = None
    """None unless colours are wanted and the terminal has told its background."""


def palette_for(colours: Colours | None) -> Palette:
    """`colours` are the terminal's, if it told them."""
    light = colours is not None and is_light(colours.background)
    return Palette(
        coloured=True,
        waiting=Style(color="color(130)" if light else "yellow", bold=True),  # yellow is lost on white
        failed=Style(color="red", bold=True),
        done=Style(color="green"),
        busy=Style(color="blue" if light else "cyan"),
        added=Style(color="green"),
        removed=Style(color="red"),
        selected=Style(bgcolor=_tint(colours.background, light)) if colours else Palette().selected,
        is_light=light if colours else None,
    )


def _tint(background: str, light: bool) -> str:
    parts = (int(part[:2], 16) for part in background.removeprefix("rgb:").split("/"))
    return "#" + "".join(f"{max(0, part - 22) if light else min(255, part + 30):02x}" for part in parts)


class StateStyle(NamedTuple):
    """Each state has its own mark and word, so that none depends on colour."""

    mark: str
    word: str
    style: Style


def state_style(info: SessionInfo, palette: Palette) -> StateStyle:
    mark, style = {
        "waiting": (ATTENTION_MARKS["waiting"], palette.waiting),
        "failed": (ATTENTION_MARKS["failed"], palette.failed),
        "error": ("✗", palette.removed),
        "done": (ATTENTION_MARKS["done"], palette.done + BOLD),
        "idle": ("○", PLAIN),
        "lost": ("■", palette.removed),
        "exited": ("■", palette.removed if info.exit_code else DIM),
    }.get(word := state_word(info), ("●", palette.busy) if is_busy(info) else ("·", DIM))
    return StateStyle(mark, word, style)
