"""Alerts, on the desktop and to `on_event` commands."""

import json
import os
import signal

import psutil
import pytest

from ccmux.events import Alert
from ccmux_server.alerts.notifier import MAX_RUNNING_COMMANDS
from tests.support.mux import is_running, wait_for
from tests.support.puppet import Puppet


def alerts(mux):
    events = mux.client.events(since=0, follow=False)
    return [(event.session, event.reason) for event in events if isinstance(event, Alert)]


def lines(path, count):
    def look():
        found = path.read_text().splitlines() if path.exists() else []
        return len(found) >= count and found

    return wait_for(look, f"{count} lines in {path}")


@pytest.mark.slow
@pytest.mark.long
def test_each_alert_reaches_the_desktop_and_the_commands_once(mux):
    mux.script("notify-send", 'printf "%s\\n" "$@" > ~/desktop.new; mv ~/desktop.new ~/desktop')
    mux.configure("on_event:\n- cat >> all\n- {command: [sh, -c, cat >> failures], on: failed}\n")
    puppet = Puppet(mux, "api")
    puppet.says("working")
    puppet.says("blocked", text := r"<b>$(touch x)</b> & \n %s")
    escaped = r"needs input: &lt;b&gt;$(touch x)&lt;/b&gt; &amp; \\n %s"
    assert lines(mux.home / "desktop", 4) == ["--app-name=ccmux", "--", "ccmux: api", escaped]
    (first,) = map(json.loads, lines(mux.home / "all", 1))
    assert {"type": "state_changed", "session": "api", "description": text}.items() <= first.items()
    assert first["confirmation"]["id"] == puppet.info.confirmation.id

    mux.crash_server()
    puppet.says("working")
    puppet.says("working", "reworded")
    mux.crash_server()
    puppet.says("idle")
    lines(mux.home / "all", 2)
    puppet.exits(3)
    told = [json.loads(line) for line in lines(mux.home / "all", 3)]
    assert [event["reason"] for event in told] == ["needs_input", "finished", "failed"]
    assert [json.loads(line) for line in lines(mux.home / "failures", 1)] == told[2:]
    assert (told[2]["type"], told[2]["exit_code"]) == ("session_exited", 3)
    assert alerts(mux) == [("api", event["reason"]) for event in told]


def test_nothing_is_told_of_a_watched_session_a_kill_or_a_plain_program(mux):
    watched, other, killed = (Puppet(mux, name) for name in ("watched", "other", "killed"))
    watched.prints("on the screen")
    terminal = mux.tty("attach", "watched")
    terminal.expect("on the screen")
    for state in ("working", "blocked", "working", "idle"):
        watched.says(state)
    killed.says("working")
    mux.client.kill("killed")
    Puppet(mux, "plain", agent=None).exits(1)
    assert b"\a" not in terminal.output.replace(b"\x1b\\", b"")
    other.says("working")
    os.kill(other.info.pid, signal.SIGKILL)
    terminal.until(lambda: b"\a" in terminal.output, "the bell")
    assert alerts(mux) == [("other", "failed")]


@pytest.mark.slow
@pytest.mark.long
def test_a_slow_or_failing_command_harms_nothing(mux):
    mux.configure("""
        on_event:
        - {command: 'sleep 600 & echo $! >> slow; wait', timeout_seconds: 1}
        - {command: 'echo $$ >> stuck; exec sleep 600', timeout_seconds: 600}
        - 'echo no token >&2; exit 7'
        - command: [no-such-program]
        - cat >> told
    """)
    puppet, turns = Puppet(mux, "api"), MAX_RUNNING_COMMANDS + 1
    for _ in range(turns):
        puppet.says("working")
        puppet.says("blocked")
    assert len(lines(mux.home / "told", turns)) == turns
    slow = list(map(int, lines(mux.home / "slow", turns)))
    wait_for(lambda: not any(map(is_running, slow)), "the end of the slow command's children")
    stuck = list(map(int, lines(mux.home / "stuck", MAX_RUNNING_COMMANDS)))
    server = psutil.Process(mux.health().pid)
    wait_for(lambda: {child.pid for child in server.children()} == set(stuck), server.children)
    assert len(stuck) == MAX_RUNNING_COMMANDS
    problems = "\n".join(mux.health().problems)
    assert all(part in problems for part in ("ended after 1 s", "exited with 7 (no token)", "cannot start: No such"))
    mux.configure("")
    wait_for(lambda: not mux.health().problems)
    mux.run("server", "stop", "--force")
    assert not any(map(is_running, stuck))
