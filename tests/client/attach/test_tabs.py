"""Tabs, on a real PTY whose other end is a terminal that the test can inspect."""

import random

import pytest

from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux_client.attach.bindings import Bindings
from ccmux_client.attach.saved_layout import SavedLayout, SavedPane, SavedTab, load_layout
from ccmux_client.attach.tab_bar import TabLabel, draw_tab_bar
from ccmux_client.widgets.lines import width_of
from ccmux_client.widgets.palette import Palette
from tests.client.attach.test_attach import PREFIX, attach, detach, modes_after, modes_of
from tests.client.attach.test_panes import click, has_size
from tests.support.asker import start_asker
from tests.support.mux import wait_for
from tests.support.programs import Listener

NEXT, PREVIOUS = PREFIX + "\t", PREFIX + "\x1b[Z"
# Each switch takes a moment, as on a busy server, so that one connection falls behind another.
SLOW_SWITCHES = """
import trio
from ccmux_server.sessions.session import Session
async def slowly(self, real=Session.wait_until_restored):
    await trio.sleep(0.01)
    await real(self)
Session.wait_until_restored = slowly
"""


def title_is(tty, title):
    tty.until(lambda: tty.screen.title == title, f"the title {title}")


def is_passthrough(tty):
    tty.until(lambda: modes_of(tty) == modes_after(), "passthrough")


@pytest.mark.slow
def test_tabs_are_opened_named_switched_remembered_and_closed(mux):
    a, b, c, _ = (Listener(mux, name=name) for name in "abcd")
    tty = attach(mux, "--tabs", "a", "b")
    title_is(tty, "[1/2] a")
    has_size(mux, "a", "80x24")
    assert (modes_of(tty), "winch" in mux.client.read("b")) == (modes_after(), False)
    tty.send(PREFIX)
    tty.expect(r"\A 1 a  2 b  \+")
    tty.send(click(8, 1))
    title_is(tty, "[2/2] b")
    tty.send("x")
    assert b.up_to(b"x") == b"x"
    is_passthrough(tty)

    tty.send(PREFIX + "|d\r" + PREFIX + ",\x1b[200~[b]日本\x07\x1b[201~\r")
    tty.expect(r"\A 1 a  2 \[b\]日本  \+ *\n─ b .*┬━ d ")
    has_size(mux, "d", "40x22")
    tty.send(click(18, 1))
    tty.expect(r"(?s)Show in the new tab.* c .*A shell.* a .*go to tab 1")
    tty.send("\r" + PREFIX + "B")
    has_size(mux, "c", "80x23")
    tty.send("\x1b[<64;1;1M" + PREFIX + "z")
    title_is(tty, "[2/3 [b]日本] d")
    tty.send(PREFIX + "Ta\r")
    title_is(tty, "[1/3] a")
    tty.send(PREVIOUS)
    detach(tty)

    tty = attach(mux, expect=r"\A 1 a  2 \[b\]日本  3 c ")
    title_is(tty, "[3/3] c")
    mux.client.kill("a")
    title_is(tty, "[2/2] c")
    tty.send(PREFIX + "x")
    title_is(tty, "d")
    has_size(mux, "d", "80x23")
    tty.send(PREFIX + "Tc\r")
    title_is(tty, "[2/2] c")
    mux.client.kill("c")
    title_is(tty, "d")
    assert (a.got(), b.got(), c.got()) == (b"", b"x", b"")


@pytest.mark.slow
def test_keys_around_switches_reach_their_own_sessions_in_order(mux):
    mux.patch_server(SLOW_SWITCHES)
    listeners = {name: Listener(mux, name=name) for name in "abcd"}
    tty = attach(mux, "--tabs", "a", "b", "d")
    clients_with_one_pane = mux.health().clients
    tty.send(NEXT + PREFIX + "|c\r" + PREVIOUS)
    tabs, current, chance = [["a"], ["c", "b"], ["d"]], 0, random.Random(7)
    expected = dict.fromkeys(listeners, "")
    for burst in range(8):
        keys = ""
        for number in range(12):
            if (step := chance.choice([1, -1, 0])) == 0:
                tabs[current].reverse()
            current = (current + step) % 3
            keys += {1: NEXT, -1: PREVIOUS, 0: PREFIX + "o"}[step] + (word := f"<{burst}.{number}>")
            expected[tabs[current][0]] += word
        tty.send(keys)
        wait_for(
            lambda: all(len(listeners[name].got()) >= len(text) for name, text in expected.items()),
            lambda: f"{expected}, not { {name: one.got() for name, one in listeners.items()} }",
        )
    assert {name: one.got().decode() for name, one in listeners.items()} == expected
    tty.send(NEXT * ((1 - current) % 3) + PREVIOUS)
    wait_for(lambda: mux.health().clients <= clients_with_one_pane, "the hidden tabs' connections to close")


def test_keys_for_a_tab_whose_session_is_refused_do_not_reach_the_tab_before(mux):
    mux.patch_server(
        "from ccmux_server.api import screen_streams as streams\n"
        "streams._would_loop = lambda server, session, uid: session.name == 'refused'"
    )
    first, _ = Listener(mux, name="first"), Listener(mux, name="refused")
    tty = attach(mux, "--tabs", "first", "refused")
    tty.send(NEXT + "y")
    tty.expect("cannot show itself")
    title_is(tty, "first")
    tty.send("z")
    assert first.up_to(b"z") == b"z"


@pytest.mark.slow
def test_a_hidden_tab_alerts_is_marked_and_is_where_its_session_is_found(mux):
    start_asker(mux, "works")
    Listener(mux, name="beside")
    other = Listener(mux, name="other")
    tty = attach(mux, "beside", "works", expect="┬─ works")
    tty.send(PREFIX + "o" + "go\r")
    mux.wait("works", "thinking")
    tty.send(PREFIX + "Tother\rx")
    other.up_to(b"x")
    is_passthrough(tty)
    mux.client.keys("works", ".")
    tty.expect("works, in tab 1, needs you")
    tty.send(PREFIX)
    tty.expect(r"\A 1 works ✓  2 other  \+")
    tty.send("a")
    title_is(tty, "[1/2] works")
    tty.send(NEXT + PREFIX + "b")
    found = tty.expect(r"^ \d . beside")
    tty.send(click(8, found.string.count("\n", 0, found.start()) + 1))
    title_is(tty, "[1/2] beside")
    mux.run("server", "stop", "--force")
    tty.wait()
    assert len(load_layout(mux.paths).tabs) == 2


def test_a_shell_that_exits_closes_its_tab_without_an_error(mux):
    Listener(mux, name="first")
    tty = attach(mux, "first")
    tty.send(PREFIX + "T\r")
    tty.until(lambda: tty.screen.title.startswith("[2/2]"))
    tty.send("exit\r")
    title_is(tty, "first")
    tty.send("z")
    tty.expect("b'z'")
    assert b"no session is named" not in tty.output


def test_names_that_are_cut_keep_their_ends():
    line = draw_tab_bar([TabLabel(f"a-long-project-{number}", []) for number in "xyz"], 0, 50, Palette())
    assert [span.text.strip()[-2:] for span in line[:3]] == ["-x", "-y", "-z"]


def test_a_session_chosen_in_the_dashboard_is_shown_in_its_own_tab():
    a, b, c = (SavedPane(None, name) for name in "abc")
    saved = SavedLayout(tabs=tuple(SavedTab(panes={0: pane}) for pane in (a, b, c)))
    back = saved.showing(c).with_only(lambda pane: pane != b)
    assert ([tab.panes[0] for tab in back.tabs], back.current) == ([a, c], 1)


def test_a_key_that_the_user_has_bound_keeps_its_meaning():
    actions = Bindings("C-a", {"zoom": "T", "next_pane": "Tab", "previous_tab": "S-Left"}).actions
    assert [actions.get(key) for key in ("T", "tab", "shift+tab", "shift+left")] == [
        "zoom",
        "next_pane",
        None,
        "previous_tab",
    ]


@pytest.mark.parametrize("width", [8, 24, 41, 80, 300])
def test_the_bar_fits_and_shows_the_current_tab_and_every_need(width):
    info = SessionInfo(name="a", uid="a", state=State.AWAITING_CONFIRMATION, attention="waiting")
    tabs = [TabLabel(f"日本語\x1b[31m{number}" * 3, [info] * (number == 20)) for number in range(32)]
    for current in range(32):
        line = draw_tab_bar(tabs, current, width, Palette())
        text = "".join(span.text for span in line)
        assert (width_of(line), f" {current + 1} " in text, "\x1b" in text) == (width, True, False)
        assert width < 24 or (text.count("◆"), text.count("+")) == (1, 1)
