import json
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.fake_agent import Fake
from tests.support.tty import PATIENCE

EXAMPLES = ROOT / "examples"


def example(mux, name, *args):
    command = [sys.executable, EXAMPLES / name, *args]
    return subprocess.Popen(command, env=mux.env, cwd=mux.folder, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_fan_out_collects_three_answers_and_removes_its_sessions(mux):
    Fake.install(mux)
    commands = [f"fake log={name}" for name in "abc"]
    with example(mux, "fan_out.py", "review", *commands) as script:
        printed = script.communicate(timeout=3 * PATIENCE)[0]
    assert printed == "".join(f"## {command}\n\ngot 6: review\n\n" for command in commands)
    assert [Fake(mux, name).log for name in "abc"] == [["review"]] * 3
    assert mux.client.ls() == []


@pytest.mark.slow
def test_subscriber_logs_every_confirmation_once(mux):
    Fake.start(mux)
    mux.client.send("a", "run make test", timeout=PATIENCE)
    with example(mux, "log_confirmations.py") as script:
        try:
            first = script.stdout.readline()
            mux.client.approve("a")
            second = script.stdout.readline()
            mux.client.deny("a")
            mux.run("server", "stop", "--force")
            assert script.communicate(timeout=PATIENCE)[0] == ""
        finally:
            script.kill()
    assert [json.loads(line)["subject"] for line in (first, second)] == ["make", "test"]
