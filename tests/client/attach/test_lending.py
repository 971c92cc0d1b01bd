"""In passthrough the server holds the user's terminal. No key may suffer when that changes hands."""

import os
import signal

import pytest

from tests.soak.keys import Typist, typing_under_kills
from tests.support.mux import is_running, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 8))])
def test_no_key_is_lost_doubled_or_reordered_and_no_output_either(mux, seed):
    typist = Typist(mux, seed)
    for _ in range(150):
        typist.type_something()
        typist.chance.choice([typist.resize, typist.rename, typist.wait_until_lent, *[lambda: None] * 4])()
    typist.check()
    assert typist.loans >= 5


def test_output_keeps_its_order_while_the_terminal_changes_hands(mux):
    mux.shell("stty raw -echo; echo ready; head -c1 >/dev/null; seq 60000; echo END; exec cat", name="a")
    (tty := mux.tty("attach", "a")).expect("ready")
    while b"END" not in tty.output:
        tty.send(b"\x1c\x1c")
        with tty.changed:
            tty.changed.wait(0.002)
    assert b"".join(b"%d\n" % number for number in range(1, 60001)) in tty.output


def test_keys_need_no_client_and_a_killed_client_or_a_stopped_server_leaves_the_terminal_usable(mux):
    typist = Typist(mux, 1)
    tty, server = typist.tty, mux.health().pid
    typist.wait_until_lent()
    tty.send("first ")
    tty.expect("first")  # so the server writes there too
    os.kill(tty.process.pid, signal.SIGSTOP)
    tty.send("quick")
    tty.expect("quick")
    assert tty.screen.modes.alternate
    tty.process.kill()
    tty.until(lambda: not tty.screen.modes.alternate and 2004 not in tty.screen.modes.private)
    assert tty.settings() == tty.first_settings
    wait_for(lambda: not typist.is_lent())

    typist.attach()
    typist.wait_until_lent()
    os.kill(server, signal.SIGSTOP)
    try:
        typist.tty.send(b"\x1cd")
        assert typist.tty.wait() == 0 and typist.tty.settings() == typist.tty.first_settings
        typist.tty.send("for the shell\n")
    finally:
        os.kill(server, signal.SIGCONT)
    wait_for(lambda: not typist.is_lent())
    assert is_running(server) and os.read(typist.tty.slave, 100) == b"for the shell\n"


def test_a_client_types_on_through_kills_of_the_server(mux):
    assert "3 kills" in typing_under_kills(mux, 3, 1)
