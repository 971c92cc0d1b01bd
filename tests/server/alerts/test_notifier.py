import subprocess
from types import SimpleNamespace

import trio

from ccmux.config.settings import Config, EventCommand, Notify
from ccmux.events import Alert, SessionExited
from ccmux_server.alerts.notifier import MAX_RUNNING_COMMANDS, MAX_WAITING_COMMANDS, Notifier, desktop_command
from ccmux_server.system.commands import run_command
from ccmux_server.system.health import Problems

ALERT = Alert(session="api", reason="failed", text='" & (do shell script "id") & "')


def test_applescript_gets_the_text_as_an_argument_and_no_notifier_is_no_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert desktop_command(ALERT) is None
    (tmp_path / "osascript").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "osascript").chmod(0o700)
    *script, heading, text = subprocess.check_output(desktop_command(ALERT), text=True).splitlines()
    assert (heading, text) == ("ccmux: api", ALERT.text)
    assert not any("do shell" in word for word in script)


def test_events_beyond_a_full_queue_are_dropped_and_the_user_is_told():
    config = Config(notify=Notify(desktop=False), on_event=(EventCommand(command="true"),))
    notifier = Notifier(SimpleNamespace(config=config), problems := Problems())
    for _ in range(MAX_RUNNING_COMMANDS + MAX_WAITING_COMMANDS):
        notifier.notify(ALERT, SessionExited())
    assert problems.lines() == ()
    notifier.notify(ALERT, SessionExited())
    assert "newer ones are dropped" in problems.lines()[0]


def test_a_command_need_not_read_its_input_and_may_flood_its_output():
    assert trio.run(run_command, ["/bin/sh", "-c", "exit 0"], bytes(1 << 20), "/", 30) is None
    flood = ["/bin/sh", "-c", "while :; do echo flood; echo flood >&2; done"]
    assert trio.run(run_command, flood, bytes(1 << 20), "/", 0.2) == "was ended after 0.2 s (flood)"
