"""usage: make_picture.py [FOLDER]    Makes docs/dashboard.svg and docs/attach.svg.

It runs `ccmux demo` on a terminal and attaches another to its sessions, and draws what each then shows.
"""

import re
import sys
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from ccmux.base.paths import Paths
from ccmux.terminal.colours import Colours, canonical, palette
from ccmux_client.attach.layout import Split
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, SavedTab, save_layout
from ccmux_client.demo.sandbox import own_variables
from tests.support.mux import Mux

DOCS = Path(__file__).resolve().parents[1] / "docs"
DASHBOARD_SIZE, ATTACH_SIZE = (120, 27), (150, 25)
# It gives the first pane the 80x24 of its recording.
LAYOUT = Split(True, 0, 1, 81 / 120)
WIDTH, HEIGHT, MARGIN = 9, 19, 14
FONTS = "'DejaVu Sans Mono',Menlo,'Cascadia Mono',Consolas,monospace"
# Few fonts join these up, so they are drawn: from the cell's centre to its left, right, top and bottom.
STROKES = {"─": "lr", "│": "tb", "╭": "rb", "╮": "lb", "╰": "rt", "╯": "lt", "━": "lr"}
STROKES |= {"┌": "rb", "┐": "lb", "┬": "lrb", "├": "tbr", "┤": "tbl", "⎿": "tr"}


class Theme(NamedTuple):
    foreground: str
    background: str
    ansi: str

    @property
    def colours(self):
        return Colours(canonical(self.foreground), canonical(self.background), canonical(self.foreground))

    def colour(self, value, default):
        if value is None:
            return default
        if isinstance(value, tuple):
            return "#{:02x}{:02x}{:02x}".format(*value)
        if value < 16:
            return f"#{self.ansi.split()[value % 8]}"
        return "#" + "".join(part[:2] for part in palette(value).removeprefix("rgb:").split("/"))


DARK = Theme("#d8dce3", "#14171d", "3a404b f0757c 8fcf86 f0c265 6cb2f5 c792ea 62c6d4 d8dce3")


def draw_row(row, y, theme):
    top, x = y * HEIGHT, 0
    for (style, stroke), group in groupby(zip(row.styles, row.cells, strict=True), lambda c: (c[0], STROKES.get(c[1]))):
        cells = [cell for _, cell in group]
        left, right = x * WIDTH, (x := x + len(cells)) * WIDTH
        ink, paper = theme.colour(style.foreground, theme.foreground), theme.colour(style.background, None)
        if style.inverse:
            ink, paper = paper or theme.background, ink
        faint = ' opacity=".58"' * style.dim
        if paper:
            yield f'<rect x="{left}" y="{top}" width="{right - left}" height="{HEIGHT}" fill="{paper}"/>'
        if stroke:
            middle, centre = top + HEIGHT / 2, left + WIDTH / 2
            ends = {"l": f"H{left}", "r": f"H{right}", "t": f"V{top}", "b": f"V{top + HEIGHT}"}
            path = "".join(f"M{centre} {middle}{ends[side]}" for side in stroke)
            yield f'<path d="{path}" stroke="{ink}" stroke-width="{1 + (cells[0] == "━")}"{faint}/>'
            continue
        # Each word is pinned to its cells, so that the columns line up in any font.
        for word in re.finditer(r"[!-~]+|[^ \0]", "".join(cell[:1] or "\0" for cell in cells)):
            place = f'x="{left + word.start() * WIDTH}" y="{top + 14}"'
            place += f' textLength="{len(word[0]) * WIDTH}"' * (len(word[0]) > 1)
            bold = ' font-weight="bold"' * style.bold
            text = escape(word[0]).replace("⏸", "⏸\ufe0e")  # a browser would draw it as an emoji
            yield f'<text {place} fill="{ink}"{bold}{faint}>{text}</text>'


def draw(terminal, title, theme=DARK):
    width, height = terminal.cols * WIDTH + 2 * MARGIN, terminal.rows * HEIGHT + 2 * MARGIN
    rows = ("".join(draw_row(row, y, theme)) for y, row in enumerate(terminal.screen.grid()))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">',
            f"<title>{title}</title>",
            f'<rect width="{width}" height="{height}" rx="8" fill="{theme.background}"/>',
            f'<g transform="translate({MARGIN} {MARGIN})" font-family="{FONTS}" font-size="15">',
            *filter(None, rows),
            "</g></svg>\n",
        ]
    )


def save(tty, path, title):
    path.write_text(tty.until(lambda: not tty.screen.holding and draw(tty.screen, title)))


def attach(mux, **options):
    """Two of the demo's sessions beside the sidebar, and a third one's request over them."""
    (root,) = mux.root.glob("ccmux-demo-*")
    env = options.pop("env") | own_variables(str(root))
    uids = {info["name"]: info["uid"] for info in mux.json("ls", env=env)}
    panes = {number: SavedPane(None, uids[name]) for number, name in enumerate(["search", "handbook"])}
    save_layout(Paths(env), SavedLayout(tabs=(SavedTab(layout=LAYOUT, panes=panes),), sidebar=True))
    tty = mux.tty("attach", size=ATTACH_SIZE, env=env, **options)
    tty.expect("━ search")
    tty.send("\x1cr")
    tty.expect("esc close")
    tty.until(lambda: any("│\x1b[0m \x1b[0;1;" in row for row in tty.screen.styled()), "the options to be ready")
    return tty


def main(folder=DOCS):
    mux = Mux()
    options = {"colours": DARK.colours, "env": {"COLORTERM": "truecolor", "TMPDIR": str(mux.root)}}
    try:
        tty = mux.tty("demo", size=DASHBOARD_SIZE, **options)
        tty.expect(r"(?s)[2-9] waiting.*Needs you")
        tty.send("\x1b[H")
        tty.expect(r"(?s)▌ ◆.*y approve")
        save(tty, Path(folder, "dashboard.svg"), "The ccmux dashboard")
        save(attach(mux, **options), Path(folder, "attach.svg"), "Attached to ccmux")
        tty.send("q")
        tty.wait()
    finally:
        mux.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
