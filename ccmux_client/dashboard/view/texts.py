"""The text of the key list, the key hints, the empty list and a diff."""

from functools import lru_cache

from rich.cells import cell_len, chop_cells

from ccmux.base.text import one_line
from ccmux.states import State
from ccmux.wire.messages.git.worktrees import Changes
from ccmux_client.dashboard.view.state import DashboardState
from ccmux_client.model.sessions import key_of
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, printable, wrap
from ccmux_client.widgets.palette import Palette

KEYS = (
    ("↑ ↓ j k", "Select a session; also PgUp, PgDn, Home, End, a click, the wheel"),
    ("tab", "Select the next session that needs you"),
    ("enter", "Attach, as a double click does; {prefix} d comes back"),
    ("y n", "Approve or deny the request"),
    ("1-9", "Choose one of the request's options"),
    ("v", "View the whole request"),
    ("s", "Send a prompt; Ctrl-J starts a new line in it"),
    ("i", "Interrupt the turn"),
    ("m", "Mark a finished turn as seen"),
    ("d", "Show what the session has changed"),
    ("c", "Start a session, in a worktree if you name a branch"),
    ("r", "Rename"),
    ("R", "Resume a session that has ended"),
    ("x", "Kill, or remove a session that has ended"),
    ("/", "Filter by name, project, branch, model or state; esc clears it"),
    ("g", "Switch between the list and a grid of up to nine screens"),
    ("?", "List the keys"),
    ("q", "Quit; the sessions keep running"),
)
_MAX_DIFF_LINES = 20_000


def prefix_name(prefix: str) -> str:
    return one_line(prefix).replace("C-", "Ctrl-", 1)


def key_list(prefix: str, width: int) -> list[Line]:
    return [
        (Span(f"{'' if y else keys:10}", BOLD), Span(row))
        for keys, meaning in KEYS
        for y, row in enumerate(wrap(meaning.format(prefix=prefix_name(prefix)), width - 10))
    ]


def relevant_keys(state: DashboardState) -> list[tuple[str, str]]:
    """The keys that suit what is selected, the most useful first."""
    listing, info = state.listing, state.listing.current
    if state.pager:
        return [("space", "more")] if not state.pager.at_end else []
    keys = [("esc", f"clear filter: {one_line(listing.filter, 20)}")] if listing.filter else []
    if info is None:
        return [*keys, ("c", "new")]
    if any(key_of(other) != listing.selected for other in listing.urgent):
        keys.append(("tab", "who’s next"))
    if info.state is State.EXITED:
        keys += [("R", "resume"), ("x", "remove")]
    else:
        keys.append(("enter", "attach"))
    if info.agent and info.state in (State.IDLE, State.ERROR):
        keys.append(("s", "send"))
    if info.unseen:
        keys.append(("m", "seen"))
    if info.agent and info.state.busy:
        keys.append(("i", "interrupt"))
    if info.worktree:
        keys.append(("d", "diff"))
    return [*keys, ("g", "list" if state.grid else "grid"), ("c", "new"), ("/", "filter")]


def nothing_listed(state: DashboardState) -> list[Line]:
    if state.listing.all:
        return [(Span(f"No session matches “{one_line(state.listing.filter, 40)}”."),)]
    ways = ("c", "start one here"), ("ccmux new claude", "start one from any shell"), ("ccmux demo", "take a tour")
    rows = [(Span(f"{way:19}", BOLD), Span(meaning, DIM)) for way, meaning in ways]
    return [(Span("No sessions yet."),), (), tuple(span._replace(target="c") for span in rows[0]), *rows[1:]]


@lru_cache(maxsize=1)
def changes_text(changes: Changes, palette: Palette, width: int) -> list[Line]:
    lines: list[Line] = []
    for file in changes.files:
        added, removed = (f"{sign}{n}" if n else "" for sign, n in (("+", file.added), ("-", file.removed)))
        counts = Span(f"{added:>6}", palette.added), Span(f"{removed:>6}  ", palette.removed)
        lines.append((*counts, Span(one_line(file.path))))
    styles = {"+": palette.added, "-": palette.removed, "@": palette.busy, " ": PLAIN}
    patch, in_hunk = (changes.patch or "").split("\n"), False
    for row in patch[:_MAX_DIFF_LINES]:
        if row.startswith("diff "):
            in_hunk = False
            lines.append(())
        in_hunk |= row.startswith("@@")
        style = styles.get(row[:1], DIM) if in_hunk else BOLD if row.startswith("diff ") else DIM
        text = printable(row)
        lines += [(Span(part, style),) for part in (chop_cells(text, width) if cell_len(text) > width else [text])]
    if len(patch) > _MAX_DIFF_LINES:
        lines.append((Span(f"… {len(patch) - _MAX_DIFF_LINES} more lines; `ccmux diff` prints them all", BOLD),))
    return lines
