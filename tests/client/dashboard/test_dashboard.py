"""The dashboard on a real terminal, against a real server."""

import re
import signal
import termios
import threading
import time

import pytest

from ccmux.terminal.colours import Colours
from tests.support.asker import start_asker
from tests.support.mux import wait_for
from tests.support.repository import make_repository
from tests.support.sshd import Sshd

DOWN, HOME = "\x1b[B", "\x1b[H"
WHITE = Colours(foreground="rgb:0000/0000/0000", background="rgb:ffff/ffff/ffff")


def dashboard(mux, *args, **options):
    tty = mux.tty(*args, **options)
    tty.expect("q quit")
    return tty


def gone(tty, pattern):
    tty.until(lambda: not re.search(pattern, tty.screen.text(), re.M), f"{pattern!r} to go")


def attached(tty, name):
    """By the title, since the screen under the dashboard may still show an earlier visit."""
    tty.until(lambda: tty.screen.title == name and not tty.screen.modes.alternate, f"session {name}")


def click(tty, pattern, times=1):
    found = tty.expect(pattern)
    before = found.string[: found.start()].split("\n")
    place = f"{len(before[-1]) + 1};{len(before)}"
    tty.send(f"\x1b[<0;{place}M\x1b[<0;{place}m" * times)


def styles(tty):
    return tty.until(lambda: {style for row in tty.screen.screen.grid() for style in row.styles})


@pytest.mark.slow
def test_a_session_is_started_renamed_filtered_resumed_and_killed(mux):
    tty = dashboard(mux)
    tty.expect("No sessions yet")
    tty.send("cno-such-program\t\t\tfirst\r")
    tty.expect(r"(?s)Name +first\n.*no-such-program")
    tty.send("\t\x15sh -c 'echo hello; read x; exit 3'\r")
    tty.expect(r"(?s)▌ . first .*^hello")
    assert mux.info("first").cwd == str(mux.folder)

    mux.new("cat", name="other")
    tty.send("rsecomd\x7f\x7fnd\r")
    tty.expect(r"(?s)▌ . second .* other ")
    tty.send("/oth\r")
    gone(tty, "second")
    tty.send("/\x15nothing\r")
    tty.expect("No session matches")
    tty.send("\x1b")
    tty.expect("second")

    mux.client.keys("second", "Enter")
    tty.expect(r"▌ ■ second +exited .* exit 3")
    tty.send("R")
    tty.expect(r"▌ [^■] second")
    tty.send("xn" + DOWN + "x")
    tty.expect(r"Kill other\?")
    tty.send("y")
    tty.expect("Removed other")
    assert [info.name for info in mux.client.ls()] == ["second"]

    tty.send("?")
    tty.expect(r"(?s)Attach.*Ctrl-\\ d comes back")
    tty.send(" ")
    tty.expect("Quit")
    tty.send("qq")
    assert tty.wait() == 0
    assert tty.settings() == tty.first_settings
    assert (tty.screen.modes.alternate, tty.screen.modes.cursor_visible) == (False, True)


@pytest.mark.slow
def test_a_key_answers_the_request_that_is_shown_and_no_other(mux):
    start_asker(mux, "calm")
    tty = dashboard(mux)
    start_asker(mux, "one", "make", "make install", "make clean")
    start_asker(mux, "two", "rm -rf /srv")
    tty.expect(r"(?s)2 waiting.*Needs you\n  ◆ work/one .*Run: make.*◆ work/two .*\n work\n▌ ○ calm")
    tty.until(lambda: tty.screen.title == "[2 waiting] ccmux" and b"\a" in tty.output, "the title and a bell")
    tty.send("y")
    tty.expect("calm is not asking anything")

    tty.send("\t")
    tty.expect(r"(?s)one asks for permission.*│ make +│.*y approve")
    tty.send("y")
    tty.expect(r"(?s)▌ ◆ work/one .*│ make install +│.*y approve")
    tty.send("n")
    tty.expect(r"(?s)│ make clean +│.*y approve")
    click(tty, "2  Always")
    mux.expect("one", "make got 1\nmake install got 3\nmake clean got 2")
    tty.expect(r"(?s)◆ work/two.*▌ . (work/)?one")
    assert mux.info("two").state == "awaiting_confirmation"


@pytest.mark.slow
def test_a_long_request_is_approved_only_once_its_end_has_been_shown(mux):
    start_asker(mux, "long", "\n".join(f"step {n}" for n in range(30)))
    tty = dashboard(mux)
    tty.expect(r"(?s)more lines: v shows them.*y approve")
    tty.send("y")
    tty.expect(r"(?s)1-21 of 34.*y approve")
    tty.send("y")
    tty.expect(r"(?s)step 29\n.*3  No")
    assert mux.info("long").state == "awaiting_confirmation"
    tty.send("y")
    mux.expect("long", "step 0 got 1")
    tty.expect("▌ . (work/)?long")


@pytest.mark.slow
def test_a_prompt_is_sent_whole_and_its_finished_turn_is_marked_until_seen(mux):
    start_asker(mux, "agent", "first")
    tty = dashboard(mux, size=(100, 24))
    tty.send("sy \x1b[200~two\rlines\x1b[201~\r")
    tty.expect("deny .* w withdraw")
    tty.send("w")
    tty.expect("kept under s")
    mux.client.deny("agent")
    tty.send("s")
    tty.expect("› y two↵lines")
    tty.send("\r")
    mux.expect("agent", r"heard 'y two\\nlines'")
    tty.expect("● agent +thinking")
    mux.client.keys("agent", ".")
    tty.expect(r"(?s)✓ 1 done.*Needs you\n▌ ✓ work/agent +done")
    tty.send("m")
    tty.expect("▌ ○ agent +idle")
    assert not mux.info("agent").unseen
    tty.send("sagain\r")
    mux.expect("agent", "heard 'again'")
    tty.send("i")
    tty.expect("▌ . (work/)?agent +(idle|done)")


@pytest.mark.slow
def test_previews_are_live_and_in_colour_and_resize_nothing(mux):
    script = r'printf "\033[38;2;1;2;3m$0 is here\033[m\n"; while read x; do stty size; done'
    for name in "abcdefghij":
        mux.new("sh", "-c", script, f"<{name}>", name=name)
    tty = dashboard(mux, size=(200, 50), env={"COLORTERM": "truecolor"})
    tty.expect("│ <a> is here")
    assert (1, 2, 3) in {style.foreground for style in styles(tty)}
    tty.send("g")
    tty.until(lambda: len(re.findall("<.> is here", tty.screen.text())) == 9, "nine screens")
    click(tty, "<e> is here")
    tty.expect("┏ . e ")
    tty.send(DOWN + "l")
    tty.expect("┏ . i ")
    tty.send("l")
    tty.expect("<j> is here")

    tty.resize(80, 24)
    tty.send("g")
    tty.expect(r"(?s)▌ . j .*^<j> is here")
    mux.crash_server()
    mux.client.keys("j", "Enter")
    tty.expect("^36 120")
    mux.run("server", "stop", "--force")
    assert tty.wait() == 0
    tty.expect("the server has stopped")


def test_attaching_comes_back_and_keys_typed_after_enter_reach_the_session(mux):
    mux.new("cat", name="a")
    mux.shell("echo in b; cat", name="b")
    tty = dashboard(mux)
    click(tty, " b  ", times=2)
    attached(tty, "b")
    tty.send("typed\r")
    mux.expect("b", "typed\ntyped")
    tty.resize(100, 30)
    tty.send("\x1cp")
    attached(tty, "a")
    tty.send("\x1cd")
    tty.expect(r"(?s)▌ . a .*^[^\n]{93}q quit")
    tty.send(DOWN + "\rxyZ!\x7f é\x1b[200~pasted\x1b[201~\r\x1b[107;2;75u\x1b[57441;2u\x1b[13u")
    for number in range(30):  # these come while the terminal is being handed over
        tty.send(f"{number},")
        time.sleep(0.01)
    attached(tty, "b")
    mux.expect("b", "(?s)xyZ épasted\n.*K\n")
    mux.expect("b", "(?s)" + ",.*".join(map(str, range(30))))
    tty.send("\x1cs")
    tty.expect("q quit")
    tty.send("?")
    tty.expect("─ Keys")
    assert mux.info("b").state != "exited"

    tty.send("q\r")
    attached(tty, "b")
    tty.process.send_signal(signal.SIGTERM)
    assert tty.wait() == 128 + signal.SIGTERM
    assert (tty.settings(), tty.screen.modes.alternate) == (tty.first_settings, False)


def test_the_whole_screen_is_back_after_ctrl_z_and_fg(mux):
    tty = mux.tty("-i", program="/bin/sh")
    tty.send("ccmux\n")
    tty.expect("No sessions yet")
    tty.send("\x1a")
    tty.expect("Stopped")
    tty.send("fg\n")
    tty.expect(r"(?s)No sessions yet.*q quit")


def test_a_slow_terminals_answers_are_not_taken_for_keys(mux):
    mux.new("cat", name="a")
    tty = mux.tty("-c", "read x; exec ccmux", program="/bin/sh", colours=WHITE, env={"COLORTERM": "truecolor"})
    tty.reading.clear()
    tty.send("\n")
    wait_for(lambda: not tty.settings()[3] & termios.ECHO, "the dashboard's questions")
    threading.Timer(0.6, tty.reading.set).start()  # the delay of a slow link
    tty.expect(r"(?s)▌ . a .*q quit")
    assert (233, 233, 233) in {style.background for style in styles(tty)}


def test_prefix_s_opens_it_and_a_bad_config_does_not_keep_it_shut(mux):
    mux.shell("echo inside; cat", name="a")
    tty = mux.tty("attach", "a")
    tty.expect("inside")
    mux.configure("no_such_key: 1\n")
    tty.send("\x1cs")
    tty.expect(r"(?s)▌ . a .*no_such_key")


def test_worktrees_are_listed_with_their_repository_and_show_their_changes(mux):
    make_repository(mux.folder)
    mux.new("cat", name="main")
    tty = dashboard(mux, size=(120, 30))
    tty.send("csh -c 'echo [b]new > added.txt; echo ready; cat'\t\tfix-it\r")
    tty.expect(r"(?s) work\n  . main [^\n]*\n▌ . fix-it [^\n]* fix-it\n.*^ready")
    tty.send("d")
    tty.expect(r"(?s)added.txt +\+1.*│\+\[b\]new")


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True], ids=["light", "NO_COLOR"])
def test_markup_stays_text_and_the_colours_are_the_terminals_own(mux, plain):
    hostile = "[red]$(touch x)#(y)[/]"
    project = mux.root / "\x1b[41m[b]p"
    (project / ".git").mkdir(parents=True)
    (project / ".git/HEAD").write_text("ref: refs/heads/[i]\x1b]2;pwned\a\n")
    start_asker(mux, "asks", hostile, cwd=project)
    mux.shell(r"printf '\033[31m[link=x]red\n'; cat", name="[b]x[i]", cwd=project)
    tty = dashboard(mux, size=(150, 30), colours=WHITE, env={"COLORTERM": "truecolor", "NO_COLOR": "1" * plain})
    tty.expect(
        rf"(?s)Run: {re.escape(hostile)} .*\[i\] \]2;pwned.*^ \[41m\[b\]p\n.*\[b\]x\[i\].*│ {re.escape(hostile)}"
    )
    tty.send(DOWN)
    tty.expect(r"^\[link=x\]red")
    assert tty.screen.title == "[1 waiting] ccmux"
    inks, papers = ({getattr(style, part) for style in styles(tty)} for part in ("foreground", "background"))
    if plain:
        assert (inks, papers) == ({None}, {None})
        assert any(style.inverse for style in styles(tty))
    else:
        assert {None, 1, 130} <= inks <= {None, 1, 4, 130}
        assert papers == {None, (233, 233, 233)}


def test_without_a_terminal_it_says_what_to_run(mux):
    assert "`ccmux ls`" in mux.refusal()
    assert not mux.processes()


@pytest.mark.slow
@pytest.mark.long
def test_other_hosts_are_merged_and_one_that_is_down_says_so(mux):
    sshd = Sshd(mux)
    try:
        sshd.start()
        start_asker(sshd.far, "far", "deploy")
        mux.configure("hosts: [box, gone]\n")
        mux.new("cat", name="near")
        tty = dashboard(mux, size=(100, 30))
        tty.expect(r"(?s)gone is down.*◆ box:work/far .* near ")
        tty.send(HOME)
        tty.expect(r"(?s)box:far asks for permission.*y approve")
        tty.send("y")
        tty.expect("^deploy got 1")
        sshd.kill()
        tty.expect(r"(?s)box is down.*far +host down")
        tty.send("rrenamed\r" + HOME + "rnearer\r")
        wait_for(lambda: mux.client.ls()[0].name == "nearer", "a request to this machine")
    finally:
        sshd.close()
