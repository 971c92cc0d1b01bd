"""Attaching, on a real PTY whose other end is a terminal that the test can inspect."""

import hashlib

import pytest

from ccmux.terminal.colours import Colours
from ccmux.terminal.terminal import Terminal
from tests.support.mux import wait_for
from tests.support.programs import Listener

PREFIX = "\x1c"
ALL_MODES = "\x1b[?1049h\x1b[?1h\x1b=\x1b[?1002h\x1b[?1006h\x1b[?1004h\x1b[?2004h\x1b[>1u\x1b[>4;2m\x1b[5 q\x1b[?25l"
BLOCKED = r"printf '\033]7501;state=blocked\033\\'"


def modes_after(output=""):
    """What a fresh terminal is in after `output`, as the sequences that would bring another there."""
    terminal = Terminal(80, 24)
    fresh = Terminal(80, 24).modes
    terminal.feed(output.encode())
    return terminal.modes.since(fresh), terminal.modes.alternate


def modes_of(tty):
    return tty.screen.modes.since(Terminal(80, 24).modes), tty.screen.modes.alternate


def attach(mux, *args, expect="ready", **options):
    tty = mux.tty("attach", *args, **options)
    tty.expect(expect)
    return tty


def detach(tty):
    tty.send(PREFIX + "d")
    assert tty.wait() == 0


@pytest.mark.slow
def test_new_attaches_and_exits_with_the_programs_code(mux):
    tty = mux.tty("new", "sh", "-c", "stty size; read x; echo got $x; exit 3", size=(91, 17))
    tty.expect("17 91")
    tty.send("héllo\r")
    assert tty.wait() == 3
    assert "got héllo" in tty.text()
    assert mux.info("work").exit_code == 3

    quick = mux.tty("new", "-n", "quick", "echo", "all done")
    assert quick.wait() == 0
    assert quick.text().strip() == "all done"
    assert [info.name for info in mux.client.ls()] == ["work"]


def test_modes_are_on_after_each_attach_and_off_after_each_detach(mux):
    listener = Listener(mux, ALL_MODES + "\x1b]2;its title\x07", size=(80, 24))
    for turn in (b"1", b"2"):
        tty = attach(mux)
        tty.until(lambda: tty.screen.title == "listener: its title")  # noqa: B023
        assert modes_of(tty) == modes_after(ALL_MODES)
        assert tty.text() == mux.client.read(listener.name)
        tty.send(b"\x1b[13;2u\x1b[27;2;13~" + turn)
        listener.up_to(b"\x1b[13;2u\x1b[27;2;13~" + turn)
        tty.send("\x1b[92;5u\x1b[100u")
        assert tty.wait() == 0
        assert (modes_of(tty), tty.screen.title, tty.settings()) == (modes_after(), "", tty.first_settings)
    assert "winch" not in mux.client.read(listener.name)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["crash", "signal"])
def test_the_terminal_is_restored_however_the_attach_ends(mux, loss):
    Listener(mux, ALL_MODES)
    tty = attach(mux)
    if loss == "crash":
        mux.crash_everything()
    else:
        tty.process.terminate()
    # A client that finds the keeper still there gets a new server, which says that the session has ended.
    assert tty.wait() in {"crash": (1, 5), "signal": (143,)}[loss]
    assert (modes_of(tty), tty.settings()) == (modes_after(), tty.first_settings)
    assert ("`ccmux resume`" in tty.text(join=True)) == (loss == "crash")


@pytest.mark.slow
def test_an_attached_client_reconnects_and_a_restart_loses_no_key(mux):
    listener = Listener(mux, ALL_MODES)
    tty = attach(mux)
    mux.crash_server()
    tty.send("after the crash;")
    expected = listener.up_to(b"after the crash;")
    restart, number = mux.background("server", "restart"), 0
    while restart.poll() is None:
        number += 1
        expected += b"%d," % number
        tty.send(b"%d," % number)
        if number % 20 == 0:
            listener.up_to(b"%d," % number)
    assert listener.up_to(b"%d," % number) == expected
    tty.until(lambda: tty.screen.text() == mux.client.read(listener.name))
    assert modes_of(tty) == modes_after(ALL_MODES)


def test_a_query_gets_one_answer_however_many_terminals_are_attached(mux):
    listener, answer = Listener(mux, on_bang="\x1b[5n", size=(80, 24)), b"\x1b[0n"
    for count in (1, 2, 3):
        mux.client.keys(listener.name, "!")
        listener.up_to(b"!" + answer)
        tty = attach(mux)
        tty.send(str(count))
        assert listener.up_to(b"%d" % count).count(answer) == count
        assert b"\x1b[5n" not in tty.output


def test_a_program_is_told_the_users_real_background(mux):
    light = Colours(foreground="rgb:0000/0000/0000", background="rgb:ffff/fafa/f0f0")
    script = r"stty raw -echo; printf '\033]11;?\007'; head -c 24 | tr -d '\033'; echo"
    tty = mux.tty("new", "sh", "-c", script, colours=light)
    assert tty.wait() == 0
    assert "rgb:ffff/fafa/f0f0" in tty.text()
    mux.expect(mux.shell(script), "rgb:ffff/fafa/f0f0")


def test_the_terminal_that_was_last_used_has_the_size(mux):
    listener = Listener(mux, "\x1b[?1004h\x1b[?1003h")

    def sizes():
        return [line[6:] for line in mux.client.read(listener.name, history=True).splitlines() if "winch" in line]

    big = attach(mux, size=(100, 30), expect="winch 100x30")
    watcher = attach(mux, "--read-only", size=(30, 5), expect="winch 100x30")
    watcher.send("ignored")
    watcher.resize(40, 6)
    small = attach(mux, size=(60, 20), expect="winch 60x20")
    big.send("\x1b[I\x1b[<35;1;1M")
    listener.up_to(b"1M")
    mux.client.keys(listener.name, "k")
    for tty in (big, watcher, small):
        tty.expect("b'k'")
    assert sizes() == ["100x30", "60x20"]

    big.send("x")
    wait_for(lambda: len(sizes()) == 3)
    big.resize(110, 32)
    small.expect("winch 110x32")
    detach(big)
    small.expect("winch 60x20\\s*\\Z")
    assert sizes() == ["100x30", "60x20", "100x30", "110x32", "60x20"]
    assert b"ignored" not in listener.got()


def test_attaching_fills_the_users_scrollback_and_never_erases_it(mux):
    mux.shell(r"seq 300; echo ready; read x; printf '\033[3J\033c'; echo cleared; cat", size=(80, 24))
    mux.expect("work", "ready")
    tty = mux.tty("-c", "echo my own line; exec ccmux attach", program="/bin/sh")
    tty.expect("ready")
    assert tty.text(history=True).split("\n")[:301] == ["my own line", *map(str, range(1, 301))]
    tty.send("\r")
    tty.expect(r"\Acleared")
    assert tty.text(history=True).startswith("my own line\n1\n")


def test_the_prefix_switches_sessions_and_leaves_no_mode_behind(mux):
    mux.configure("prefix: C-a")
    Listener(mux, ALL_MODES + "first ", name="first")
    mux.shell("seq 100; echo second; cat", name="second")
    mux.wait(mux.shell(f"{BLOCKED}; echo third; cat", name="third"), "awaiting_confirmation")
    tty = attach(mux, "first")
    tty.until(lambda: tty.screen.title == "[1 waiting] first")
    tty.send("\x01n")
    tty.expect("second")
    assert modes_of(tty) == modes_after()
    assert tty.text(history=True) == tty.text()
    tty.send("\x01p")
    tty.expect("first ready")
    assert modes_of(tty) == modes_after(ALL_MODES)
    tty.send("\x01a")
    tty.expect("third")
    tty.send("\x01a")
    tty.expect("no other session is waiting")
    tty.send("\x01?")
    tty.expect("d +Detach")
    tty.send("\x01c")
    tty.until(lambda: tty.screen.title == "[2 waiting] work")
    assert mux.info("work").command == mux.info("third").command
    tty.send("\x01d")
    assert tty.wait() == 0
    assert "[detached from work]" in tty.text()


def test_the_prefix_opens_the_history_in_the_pager(mux):
    mux.script("pager", f"cat > {mux.root}/paged; echo paging; read x </dev/tty")
    mux.shell(r"printf '\033[31m'; seq 500; echo ready; cat")
    tty = attach(mux, env={"PAGER": "pager"})
    tty.send(PREFIX + "[")
    tty.expect("paging")
    assert (mux.root / "paged").read_text().split()[:500] == [str(number) for number in range(1, 501)]
    tty.send("\r")
    tty.until(lambda: "paging" not in tty.screen.text())
    tty.send("back\r")
    tty.expect("back\nback")


def test_links_colours_and_clipboard_writes_reach_the_terminal(mux):
    link, colour, copy = "\x1b]8;;https://example.com\x1b\\", "38;2;1;2;3", "\x1b]52;c;aGk=\x07"
    Listener(
        mux, f"{link}site\x1b]8;;\x1b\\ \x1b[{colour}m日本é\x1b[m ", on_bang=copy + "\x1b]52;c;?\x07", size=(80, 24)
    )
    other_size, tty = attach(mux, "--read-only", size=(50, 10)), attach(mux)
    tty.send("!")
    for one in (tty, other_size):
        one.until(lambda: b"52;c;aGk=" in one.output)  # noqa: B023
        assert b"https://example.com" in one.output
        assert colour.encode() in one.output
        assert one.text().startswith("site 日本é ready")
        assert b"52;c;?" not in one.output


def test_a_megabyte_paste_arrives_whole(mux):
    listener = Listener(mux, "\x1b[?2004h")
    text = b"".join(hashlib.sha256(b"%d" % n).hexdigest().encode() + b"\x1cd\r" for n in range(16000))
    pasted = b"\x1b[200~" + text + b"\x1b[201~"
    attach(mux).send(pasted)
    assert listener.up_to(b"\x1b[201~") == pasted


@pytest.mark.slow
@pytest.mark.long
def test_a_program_that_reads_no_input_blocks_nobody(mux):
    mux.shell("stty raw -echo; echo ready; exec sleep 1000", name="deaf")
    tty = attach(mux)
    tty.send(b"x" * 6_000_000)
    wait_for(lambda: mux.health().bytes_in >= 4 << 20)
    assert "not reading its input" in mux.refusal("keys", "deaf", "y" * 100_000)
    mux.client.keys(mux.new("cat", name="other"), "alive", "Enter")
    mux.expect("other", "alive\nalive")
    detach(tty)
    wait_for(lambda: mux.health().clients == 1, "the server to let go of the client")


def test_a_terminal_that_stops_reading_slows_nobody_and_is_repainted(mux):
    mux.shell("echo ready; read x; yes 'a line of a flood, long enough to count' | head -150000; echo finished; cat")
    stuck, other = attach(mux), attach(mux)
    stuck.reading.clear()
    other.send("\r")
    other.expect("finished")
    assert mux.health().dropped_output > 0
    stuck.reading.set()
    stuck.expect("finished")
    assert stuck.text() == mux.client.read("work")
    assert len(stuck.output) < 3_000_000


def test_a_flood_does_not_starve_another_sessions_typing_or_detection(mux):
    mux.new("yes", name="flood")
    mux.shell(f"echo ready; read x; {BLOCKED}; echo got $x; cat", name="calm")
    tty = attach(mux, "calm")
    tty.send("keys\r")
    tty.expect("got keys")
    assert mux.wait("calm", "awaiting_confirmation")
    assert mux.info("flood").exit_code is None


def test_a_session_cannot_show_itself(mux):
    mux.new("sh", name="a")
    mux.new("sh", name="b")
    mux.client.keys("a", "ccmux attach a; ccmux attach b", "Enter")
    mux.expect("a", "inside session a, which cannot show itself")
    wait_for(lambda: mux.health().clients == 2)
    mux.client.keys("b", "ccmux attach a", "Enter")
    mux.expect("b", "inside session a, which cannot show itself")


def test_a_new_login_repoints_the_ssh_agent(mux):
    mux.shell('echo ready; while read x; do cat "$SSH_AUTH_SOCK"; done', env={"SSH_AUTH_SOCK": str(mux.root / "old")})
    for login in ("old", "new"):
        (mux.root / login).write_text(f"the {login} agent\n")
    mux.client.keys("work", "Enter")
    mux.expect("work", "the old agent")
    tty = attach(mux, env={"SSH_AUTH_SOCK": str(mux.root / "new")})
    tty.send("\r")
    tty.expect("the new agent")


def test_attach_says_when_there_is_nothing_to_show(mux):
    tty = mux.tty("attach")
    assert (tty.wait(), tty.text().strip()) == (1, "ccmux: no server is running; `ccmux new` starts one")
    mux.new("cat")
    tty = mux.tty("attach", "nope")
    assert (tty.wait(), tty.text().strip()) == (1, "ccmux: no session is named 'nope'; `ccmux ls` lists them")
    assert tty.settings() == tty.first_settings


STALL_A_CHECKPOINT = """
import os
from ccmux.terminal.terminal import Terminal
def stalling(terminal, *, history=None, pieces=Terminal.checkpoint_pieces):
    for number, piece in enumerate(pieces(terminal, history=history)):
        yield piece
        while number == 1 and terminal.rows == 24:
            os.makedirs(os.environ["HOME"] + "/stalled", exist_ok=True)
            yield b""
Terminal.checkpoint_pieces = stalling
"""


@pytest.mark.slow
def test_a_resize_while_an_ended_programs_screen_is_saved_is_no_fault(mux):
    mux.patch_server(STALL_A_CHECKPOINT)
    mux.shell("echo ready; read x; exit 3")
    tty = attach(mux)
    tty.send("\r")
    wait_for((mux.home / "stalled").exists)
    tty.resize(80, 10)
    assert tty.wait() == 3
