"""Reads an open dialog: what it asks, its options, and the keys that pick each."""

from collections.abc import Mapping
from textwrap import dedent

from ccmux.detect.agents.regions import View
from ccmux.detect.agents.schema import DialogRule, Menu
from ccmux.detect.agents.styles import STYLES
from ccmux.detect.agents.wrapping import squeeze, unwrap
from ccmux.detect.pattern import Match
from ccmux.detect.reading import Dialog
from ccmux.events import Option


def read_dialog(view: View, rule: DialogRule, menus: Mapping[str, Menu]) -> Dialog:
    menu, entries = _first_menu(view, [menus[name] for name in rule.menus])
    selected = _selected(view, menu, entries) if menu else None
    picks = [_pick(menu, entry, index, selected) for index, entry in enumerate(entries)] if menu else []
    return Dialog(
        kind=rule.kind,
        question=squeeze(view.extract(rule.question)),
        subject=unwrap(view.extract(rule.subject), view.frame.cols),
        detail=dedent(view.extract(rule.detail)).strip("\n"),
        options=tuple(option for option, _ in picks),
        keys=tuple(keys for _, keys in picks),
        selected=selected,
        dismiss=menu.dismiss if menu else (),
    )


def _first_menu(view: View, menus: list[Menu]) -> tuple[Menu | None, list[Match]]:
    for menu in menus:
        if entries := menu.option.matches(view.text(menu.within) or ""):
            return menu, entries
    return (menus[0] if menus else None), []


def _selected(view: View, menu: Menu, entries: list[Match]) -> int | None:
    if "selected" in menu.option.groups:
        marked = [bool(entry["selected"]) for entry in entries]
    else:
        marked = [STYLES["highlighted"](view.style(menu.within, entry.start("text"))) for entry in entries]
    return marked.index(True) if marked.count(True) == 1 else None


def _pick(menu: Menu, entry: Match, index: int, selected: int | None) -> tuple[Option, tuple[str, ...]]:
    text = entry["text"] or ""
    text = squeeze(menu.remove.remove(text) if menu.remove else text)
    choice = next((choice for choice in menu.choices if choice.match.search(text)), None)
    option = Option(text, choice.role if choice else "other")
    if choice and choice.keys:
        return option, choice.keys
    if key := entry.groupdict().get("key"):
        return option, (key, *menu.after_key)
    if selected is None:
        return option, ()
    return option, (menu.next,) * (index - selected) + (menu.previous,) * (selected - index) + menu.confirm
