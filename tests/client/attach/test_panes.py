"""Panes, the sidebar and zoom, on a real PTY whose other end is a terminal that the test can inspect."""

import sys
from pathlib import Path

import pytest

from tests.client.attach.test_attach import ALL_MODES, PREFIX, attach, detach, modes_after, modes_of
from tests.support.asker import start_asker
from tests.support.mux import wait_for
from tests.support.programs import Listener
from tests.support.tmux import Pane
from tests.support.tty import Tty

MOUSE = "\x1b[?1002h\x1b[?1006h"


def click(x, y, button=0):
    """Columns and rows count from 1, as a terminal reports them."""
    return f"\x1b[<{button};{x};{y}M\x1b[<{button};{x};{y}m"


def drag(start, end):
    return "\x1b[<0;{};{}M\x1b[<32;{};{}M\x1b[<0;{};{}m".format(*start, *end, *end)


def focus_is(tty, name):
    tty.until(lambda: tty.screen.title.rpartition("] ")[2].partition(":")[0] == name, f"the focus on {name}")


def has_size(mux, name, size):
    mux.expect(name, rf"winch {size}\s*(b'.*'\s*)*\Z")


def test_sessions_side_by_side_get_their_sizes_keys_and_modes(mux):
    left = Listener(mux, ALL_MODES + "\x1b]2;its title\x07", name="left")
    right = Listener(mux, "\x1b[?1004h", name="right")
    tty = mux.tty("-c", "echo my own line; exec ccmux attach left right", program="/bin/sh")
    tty.expect(r"\A━ left .*┬─ right ")
    tty.expect("winch 39x23 +│winch 40x23")
    assert tty.screen.title == "left: its title"
    assert modes_of(tty) == modes_after(ALL_MODES + "\x1b[?7l")
    tty.send("\x1b[13;2u" + PREFIX + "o" + "\x1b[200~\x1b[<0;1;1M\x1b[201~")
    assert left.up_to(b"\x1b[O") == b"\x1b[I\x1b[13;2u\x1b[O"
    assert right.up_to(b"201~") == b"\x1b[O\x1b[I\x1b[200~\x1b[<0;1;1M\x1b[201~"
    tty.until(lambda: modes_of(tty) == modes_after("\x1b[?1049h\x1b[?7l\x1b[?1004h" + MOUSE))
    tty.send("\x1b[O")
    right.up_to(b"\x1b[O")
    tty.until(lambda: tty.screen.screen.position() == (40, len(mux.client.read("right").split("\n")) + 1))

    tty.send(PREFIX + "z")
    has_size(mux, "right", "80x24")
    tty.expect("right, zoomed")
    assert modes_of(tty) == modes_after("\x1b[?1004h")
    tty.send(PREFIX + "\x1b[D")
    focus_is(tty, "left")
    has_size(mux, "right", "40x23")
    tty.resize(101, 30)
    has_size(mux, "left", "50x29")
    detach(tty)
    assert (modes_of(tty), tty.screen.title, tty.settings()) == (modes_after(), "", tty.first_settings)
    assert tty.text(history=True).startswith("my own line\n")


def test_the_mouse_is_relative_to_its_pane_and_drags_borders(mux):
    left, right = Listener(mux, "\x1b[?1000h", name="left"), Listener(mux, MOUSE, name="right")
    tty = attach(mux, "left", "right", expect="winch 39x23 +│winch 40x23")
    tty.send(drag((45, 6), (2, 1)))
    assert right.up_to(b"m") == b"\x1b[<0;5;5M\x1b[<32;1;1M\x1b[<0;1;1m"
    focus_is(tty, "right")
    tty.send("\x1b[<65;3;4M")
    assert left.up_to(b"#") == b"\x1b[Ma##"
    tty.send(drag((40, 10), (21, 10)))
    has_size(mux, "left", "20x23")
    has_size(mux, "right", "59x23")
    tty.send(PREFIX + "L")
    has_size(mux, "left", "25x23")
    assert tty.screen.title == "right"


@pytest.mark.slow
def test_splitting_closing_and_the_remembered_layout(mux):
    (folder := mux.root / "elsewhere").mkdir()
    first = Listener(mux, name="first", cwd=folder)
    for name in ("other", "second"):
        Listener(mux, name=name)
    tty = attach(mux, "first")
    tty.send(PREFIX + "|")
    tty.expect(r"(?s)Show in the new pane.*other.*second.*A shell")
    tty.send("sec\r")
    has_size(mux, "second", "40x23")
    tty.send(PREFIX + "l" + PREFIX + "t" + "echo in $PWD\r")
    tty.expect(f"in {folder}")
    tty.send(PREFIX + "b")
    layout = tty.expect(r"(?s)\A[^\n]*┌─ first [^\n]*┬─ second .*├━ elsewhere ").re
    detach(tty)

    tty = attach(mux, expect=layout.pattern)
    tty.send("exit 3\r")
    tty.expect("elsewhere has ended: .*3")
    has_size(mux, "first", "28x23")
    tty.send(PREFIX + "b" + PREFIX + "x")
    has_size(mux, "second", "80x24")
    tty.send(PREFIX + "x")
    tty.expect("this is the only pane")
    assert (mux.info("first").exit_code, first.got()) == (None, b"")


@pytest.mark.slow
def test_the_sidebar_puts_the_urgent_first_and_its_numbers_and_rows_go_there(mux):
    mux.configure("sidebar: true")
    start_asker(mux, "calm")
    start_asker(mux, "asks", "rm -rf build")
    tty = attach(mux, "calm", expect=r"(?s)Needs you.* 1 ◆ asks +waiting.*rm -rf build.*▌2 ○ calm +idle")
    tty.send(PREFIX + "1")
    tty.expect("│REQUEST")
    tty.send(click(8, 6))
    focus_is(tty, "calm")
    mux.client.approve("asks")
    tty.until(lambda: "Needs you" not in tty.screen.text())
    tty.send(PREFIX + "l")
    tty.expect("│rm -rf build got 1")
    tty.send(PREFIX + "7")
    tty.expect("there is no session 7")


@pytest.mark.long
def test_keys_can_be_rebound_and_the_list_shows_the_current_ones(mux):
    mux.configure("keys: {detach: [q, C-d], sidebar: d, zoom: []}")
    listener = Listener(mux)
    tty = attach(mux)
    tty.send(PREFIX + "?")
    tty.expect(r"(?s)q ctrl\+d +Detach.*d +Show or hide the sidebar")
    assert "Zoom" not in tty.text()
    tty.send("x" + PREFIX + "d")
    tty.expect("▌1 . listener")
    tty.send(PREFIX + "\x04")
    assert (tty.wait(), listener.got()) == (0, b"")


@pytest.mark.slow
@pytest.mark.long
def test_panes_outlast_a_server_and_a_flood_and_losing_everything_restores_the_terminal(mux):
    listener = Listener(mux, ALL_MODES)
    mux.new("yes", "a flood", name="flood")
    tty = mux.tty("-c", "echo my own line; exec ccmux attach listener flood", program="/bin/sh")
    tty.expect("winch 39x23 +│a flood")
    mux.crash_server()
    tty.send("after the crash")
    listener.up_to(b"after the crash")
    tty.expect("crash' +│a flood")
    mux.crash_everything()
    # A second server that was started after the first crash may still be waiting for the lock, and take over.
    cause = {1: "the server and its keeper have ended", 5: "session "}[tty.wait()]
    assert (modes_of(tty), tty.settings()) == (modes_after(), tty.first_settings)
    assert tty.text().startswith(f"my own line\nccmux: {cause}")


@pytest.mark.long
def test_a_terminal_too_small_for_the_layout_shows_the_focused_pane(mux):
    for name in "abc":
        Listener(mux, name=name)
    tty = attach(mux, "--sidebar", "a", "b", "c", expect="┌━ a ")
    for size, inner in (((30, 8), "9x7"), ((20, 8), "20x8"), ((1, 1), "1x1"), ((80, 24), "18x23")):
        tty.resize(*size)
        wait_for(lambda: inner in mux.client.read("a", history=True).replace("\n", "")[-12:], inner)  # noqa: B023
        tty.send(PREFIX + "?" + "x" + PREFIX + "/" + "\x03")
    detach(tty)


@pytest.mark.long
def test_a_wrong_name_is_refused_and_the_last_program_leaves_its_output(mux):
    mux.new("cat")
    tty = mux.tty("attach", "work", "nope")
    assert (tty.wait(), tty.text()) == (1, "ccmux: no session is named 'nope'; `ccmux ls` lists them")
    mux.configure("sidebar: true")
    tty = mux.tty("new", "sh", "-c", "echo its output; exit 4")
    assert (tty.wait(), tty.text().split("\n")[0]) == (4, "its output")


_ENDS_BEFORE_THE_FIRST_PAINT = """
from ccmux.wire.attach import PaneScreen
from ccmux_client.attach.display import Display
from ccmux_client.attach.terminal import UserTerminal
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, SavedTab
from ccmux_client.attach.workspace import Workspace
from ccmux_client.model.sessions import SessionModel

start = SavedLayout(tabs=(SavedTab(panes={0: SavedPane(None, "a")}),), sidebar=True)
workspace = Workspace(start, (80, 24), SessionModel())
workspace.focused.view = workspace.view_of(0, workspace.arrange())
workspace.focused.take_screen(PaneScreen(rows=(((0, "its output"),), ()), cursor=(0, 1)))
print("an earlier command")
Display(UserTerminal(""), workspace).finish(ended=True, stay_below=True)
"""


def test_a_program_leaves_its_output_if_its_screen_and_its_end_come_in_one_read(mux):
    tty = mux.tty("-c", _ENDS_BEFORE_THE_FIRST_PAINT, program=sys.executable)
    assert (tty.wait(), tty.text()) == (0, "an earlier command\nits output")


@pytest.mark.long
def test_the_prefix_can_be_pressed_before_the_first_screen(mux, monkeypatch):
    Listener(mux)
    monkeypatch.setattr(Tty, "_answer", lambda tty, answers: tty.send((PREFIX + "b").encode() + answers))
    tty = attach(mux, expect="▌1 . listener")
    detach(tty)
    assert tty.settings() == tty.first_settings


@pytest.mark.long
def test_panes_leave_nothing_in_tmux_even_if_it_has_grown(mux):
    for name in ("left", "right"):
        mux.shell("trap 'seq -s x 9999' WINCH; echo ready; while :; do read x; done", name=name)
    tmux = Pane(mux, "user", ["sh", "-c", "echo mine; ccmux attach left right; read x"], {}, mux.folder, (80, 24))
    tmux.expect("│")
    tmux.resize(200, 50)
    tmux.expect("│.{100}$")
    tmux.keys("C-\\", "d")
    tmux.expect("detached")
    assert tmux.text().split() == ["mine", "[detached", "from", "left]"]


def test_a_panes_links_bells_and_clipboard_writes_reach_the_terminal(mux):
    Listener(mux, name="left")
    link, effects = "\x1b]8;;http://a.example\x1b\\link\x1b]8;;\x1b\\", "\x1b]52;c;aGk=\x07\x07"
    Listener(mux, on_bang=f"{effects}{link} after", name="right")
    tty = attach(mux, "right", "left", expect="winch 39x23")
    tty.send("!")
    found = tty.expect("^link after")
    row = tty.screen.screen.row(found.string.count("\n", 0, found.start()))
    assert [style.link for style in row.styles[:6]] == ["http://a.example"] * 4 + [""] * 2
    assert effects.encode() in tty.output


@pytest.mark.long
@pytest.mark.parametrize(
    ("stored", "said", "kept"),
    [('{"format": 1, "panes": {', "cannot be read", False), ('{"format": 9}', "newer", True)],
)
def test_a_layout_that_cannot_be_read_does_not_stop_an_attach(mux, stored, said, kept):
    Listener(mux)
    (path := Path(mux.paths.state, "layout.json")).write_text(stored)
    detach(attach(mux, expect=said, size=(300, 24)))
    assert (path.read_text() == stored) == kept


@pytest.mark.long
def test_the_panes_are_back_after_a_visit_to_the_dashboard(mux):
    for name in "abcd":
        Listener(mux, name=name)
    tty = attach(mux, "a", "b", "c", expect="━ a ")
    tty.send(PREFIX + "s")
    tty.expect("▌ . a ")
    mux.client.kill("c")
    tty.expect(r" . b [^\n]*\n  . d ")
    tty.send("\x1b[F")
    tty.expect("▌ . d ")
    tty.send("\r")
    tty.expect(r"\A━ d [^┬]*┬─ b [^┬\n]*$")


def test_the_dashboard_opens_on_the_session_that_the_user_came_from(mux):
    for name in "abc":
        Listener(mux, name=name)
    tty = attach(mux, "c", "a", expect="━ c ")
    tty.send(PREFIX + "s")
    tty.expect("▌ . c ")


def test_a_server_from_before_panes_is_to_be_restarted(mux):
    mux.patch_server(
        "from ccmux_server.api import screen_streams as streams\n"
        "streams.Attached = lambda info, real=streams.Attached, **newer: real(info=info)"
    )
    tty = mux.tty("attach", mux.new("cat"))
    tty.expect("too old to attach to; run `ccmux server restart`")
    assert tty.wait() == 1
