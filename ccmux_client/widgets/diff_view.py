"""The view in which a diff is read: its keys, its list of files, its search and its help. It asks no server."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ccmux.base.text import counted, one_line
from ccmux_client.model.diff_rows import ABOVE_ROWS, DiffFile
from ccmux_client.model.diff_text import load_lexers, safe_name
from ccmux_client.widgets.diff_document import INTRO, DiffDocument, DiffPlace
from ccmux_client.widgets.diff_lines import list_line, theme_for
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.lines import (
    BOLD,
    DIM,
    PLAIN,
    Line,
    Span,
    beside,
    block,
    clip,
    hints,
    spread,
    target_at,
    width_of,
    wrap,
)
from ccmux_client.widgets.pager import Pager
from ccmux_client.widgets.palette import Palette

_SIDE_BY_SIDE_COLS = 130
_MAX_LIST_COLS = 48
_MIN_SIZE = 24, 5
_CLOSING_KEYS = "q", "esc", "ctrl+c"
_OTHER_KEYS = {"down": "j", "up": "k", "pagedown": "space", " ": "space", "pageup": "b", "home": "g", "end": "G"}
_OTHER_KEYS |= {"right": "l", "tab": "l", "left": "h", "shift+tab": "h"}


class ViewKey(NamedTuple):
    """`keys` has one key for each of the `handlers`, with spaces between them."""

    keys: str
    help: str
    handlers: Sequence[Callable[[], None]]


class DiffView(Pager):
    """`keys` are those of whatever has opened the view, and come before its own. It draws its own bottom lines."""

    def __init__(
        self,
        title: str,
        files: list[DiffFile],
        intro: Callable[[int], Sequence[Line]],
        palette: Palette,
        keys: Mapping[str, tuple[str, Callable[[], None]]] | None = None,
    ) -> None:
        super().__init__(title, intro, keys=keys or {})
        self.document = DiffDocument(files, intro, theme_for(palette))
        self.is_closed = False
        self.form: Form | None = None
        self._palette = palette
        self._message: tuple[str, bool] | None = None
        self._help: Pager | None = None
        self._is_in_list = False
        self._list_top = self._list_cols = 0
        self._lines: list[Line] = []
        self._body_rows = 0
        self._lexer_loader = threading.Thread(target=load_lexers, args=([one.path for one in files],), daemon=True)

    def _own_keys(self) -> list[ViewKey]:
        def both(handler: Callable[[int], None]) -> list[Callable[[], None]]:
            return [partial(handler, 1), partial(handler, -1)]

        document = self.document
        return [
            ViewKey("j k", "Move down or up, as the arrows and the wheel do", both(self._move)),
            ViewKey("space b", "Go a page down or up", both(self._turn_page)),
            ViewKey(
                "g G", "Go to the start or the end", [partial(document.go_to, DiffPlace(INTRO)), document.go_to_end]
            ),
            ViewKey("J K", "Go to the next or the previous change", both(self._go_to_change)),
            ViewKey("l h", "Go to the next or the previous file, as → ← and Tab do", both(self._go_to_file)),
            ViewKey("f", "Go to the list of files, or back", [self._switch_list]),
            ViewKey("o", "Show very long lines whole, or only their start", [self._switch_long_lines]),
            ViewKey("/", "Search all files; case matters only if you type a capital", [self._ask_search]),
            ViewKey("n N", "Go to the next or the previous match", both(self._go_to_match)),
        ]

    def _own_hints(self) -> list[tuple[str, str]]:
        return [("J", "next change"), ("f", "files"), ("/", "search")]

    def tell(self, text: str, *, problem: bool = False) -> None:
        """Shows a message until the next key."""
        self._message = text, problem

    # Input

    def press(self, key: str) -> None:
        self._message = None
        if form := self.form:
            if closing := form.press(key):
                self.form = None
                closing()
            return
        key = _OTHER_KEYS.get(key, key)
        handlers = {
            one: do for entry in self._own_keys() for one, do in zip(entry.keys.split(), entry.handlers, strict=True)
        }
        if self._help:
            self._help = self._help if self._help.scroll(key) else None
        elif key == "?":
            self._help = Pager("Keys", self._help_text)
        elif key in self.keys:
            self.keys[key][1]()
        elif self._is_in_list and key in ("enter", "esc"):
            self._is_in_list = False
        elif key == "esc" and self.document.wanted:
            self._search("")
        elif key in _CLOSING_KEYS:
            self._leave()
        elif key.startswith("wheel"):
            steps = {"wheel down": 1, "wheel up": -1}.get(key, 0)
            self._go_to_file(steps) if self._is_in_list else self.document.scroll(3 * steps)
        elif key in handlers:
            handlers[key]()
        elif key == "enter":
            self._enter()

    def paste(self, text: str) -> None:
        if self.form:
            self.form.paste(text)

    def click(self, x: int, y: int) -> None:
        """A click on a fold, or on the line that has the cursor, is as Enter there."""
        document = self.document
        if y > self._body_rows:
            if y < len(self._lines) and isinstance(key := target_at(self._lines[y], x), str):
                self.press(key)
        elif y < 1 or self.form or self._help:
            return
        elif x < self._list_cols:
            if self._list_top + y - 1 < len(document.files):
                document.go_to(DiffPlace(self._list_top + y - 1))
                self._is_in_list = False
        elif y <= len(document.shown):
            place, before = document.shown[y - 1], document.cursor
            document.cursor, self._is_in_list = place, False
            if place.row != ABOVE_ROWS and (place == before or document.files[place.file][place.row].kind == "fold"):
                self.press("enter")

    def _enter(self) -> None:
        self.tell("This diff can only be read: it has no comments, and its folds do not open")

    def _leave(self) -> None:
        self.is_closed = True

    def _move(self, step: int) -> None:
        self._go_to_file(step) if self._is_in_list else self.document.move(step)

    def _turn_page(self, step: int) -> None:
        lines = step * max(1, self.document.height - 2)
        self._go_to_file(lines) if self._is_in_list else self.document.scroll(lines)

    def _go_to_file(self, steps: int) -> None:
        document = self.document
        document.go_to(DiffPlace(min(max(0, max(0, document.cursor.file) + steps), len(document.files) - 1)))

    def _go_to_change(self, step: int) -> None:
        def find(file: DiffFile, row: int | None) -> int | None:
            return file.next_change((ABOVE_ROWS if step > 0 else len(file)) if row is None else row, step)

        if not self.document.go_to_next(find, step, around=False):
            self.tell(f"There is no {'later' if step > 0 else 'earlier'} change")

    def _switch_list(self) -> None:
        self._is_in_list = not self._is_in_list

    def _switch_long_lines(self) -> None:
        self.document.shows_long_lines ^= True
        self.document.forget_lines()

    def _ask_search(self) -> None:
        field = Field("Find", placeholder=self.document.wanted)
        self.form = Form("Search all files", "find", lambda: self._search(field.text or self.document.wanted), [field])

    def _search(self, wanted: str) -> None:
        self.document.wanted, self._is_in_list = wanted, False
        self.document.forget_lines()
        if wanted:
            self._go_to_match(1)

    def _go_to_match(self, step: int) -> None:
        if not (wanted := self.document.wanted):
            self.tell("/ starts a search")
        elif not self.document.go_to_next(lambda file, row: file.find(wanted, row, step), step, around=True):
            self.tell(f"No line of the diff has “{one_line(wanted, 40)}”")

    # Drawing

    def draw(self, width: int, height: int) -> list[Line]:
        if width < _MIN_SIZE[0] or height < _MIN_SIZE[1]:
            return block([(Span("Too small"),)], width, height)
        bottom = self._bottom(width)[3 - height :]
        self._body_rows = rows = height - len(bottom) - 1
        if self._help:
            body = self._help.draw(width, rows + 1)
        else:
            is_wide = width >= _SIDE_BY_SIDE_COLS and len(self.document.files) > 1
            self._list_cols = cols = min(_MAX_LIST_COLS, width // 4) if is_wide else width * self._is_in_list
            body = self.document.draw(width - (cols + 1) * is_wide, rows)
            if cols:
                listed = self._list(cols, rows)
                body = beside(listed, [(Span("│", DIM),)] * rows, body) if is_wide else listed
            body = [self._title(width), *body]
        if not self._lexer_loader.ident:
            self._lexer_loader.start()
        self._lines = body + block(bottom, width, len(bottom))
        return self._lines

    def _title(self, width: int) -> Line:
        document = self.document
        left = Span("─ ", DIM), Span(f"{clip(one_line(self.title), width * 2 // 3)} ", BOLD)
        if document.file is None:
            return spread(left, (), width, Span("─", DIM))
        place = " · ".join([f"{max(0, document.cursor.file) + 1} of {len(document.files)}", *self._progress()])
        room = width - width_of(left) - len(place) - 7
        name = f" {clip(safe_name(document.file.path)[::-1], room)[::-1]} ·" if room > 5 else ""
        return spread(left, (Span(name), Span(f" {place} ─", DIM)), width, Span("─", DIM))

    def _progress(self) -> list[str]:
        return []

    def _list(self, width: int, height: int) -> list[Line]:
        document, current = self.document, max(0, self.document.cursor.file)
        self._list_top = max(min(self._list_top, current, max(0, len(document.files) - height)), current - height + 1)
        counts, lines = Counter(comment.path for comment in document.comments), list[Line]()
        for number, file in enumerate(document.files[self._list_top :][:height], self._list_top):
            line = list_line(file, file.path in document.read, counts[file.path], document.theme, width - 1)
            line = (Span("▌" if number == current else " ", self._palette.busy), *line)
            style = (self._palette.selected if self._is_in_list else BOLD) if number == current else PLAIN
            lines.append(tuple(span._replace(style=span.style + style) for span in line))
        return block(lines, width, height)

    def _bottom(self, width: int) -> list[Line]:
        text, is_problem = self._message or ("", False)
        style = self._palette.failed if is_problem else PLAIN
        told: list[Line] = [(Span(f" {row}", style),) for row in wrap(one_line(text, 600), width - 2) if text]
        if self.form:
            return told + self.form.draw(width, self._palette)
        if told or self._help:
            return told or [hints([("space", "more"), ("esc", "back")], width)]
        keys = [(key, meaning) for key, (meaning, _) in self.keys.items()]
        keys = [("n", "next match")] * bool(self.document.wanted) + self._arranged(keys)
        keys = (
            [("enter", f"open · {counted(len(self.document.files), 'file')}"), *keys[1:]] if self._is_in_list else keys
        )
        always = hints([("?", "keys"), ("q", "back")], width)
        return [spread(hints(keys, width - width_of(always)), always, width)]

    def _arranged(self, given: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """The hints, of which the bottom line shows as many as fit."""
        return given + self._own_hints()

    def _help_text(self, width: int) -> list[Line]:
        listed = [(entry.keys, entry.help) for entry in self._own_keys()]
        listed += [(key, meaning.capitalize()) for key, (meaning, _) in self.keys.items() if key not in dict(listed)]
        return [
            (Span(f"{'' if y else keys:10}", BOLD), Span(row))
            for keys, meaning in [*listed, ("q esc", "Leave")]
            for y, row in enumerate(wrap(meaning, width - 10))
        ]
