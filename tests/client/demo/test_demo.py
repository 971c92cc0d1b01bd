"""`ccmux demo`, and the picture that is made from it."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ccmux.detect.observations import Typed
from ccmux.formats.recording import read_recording
from ccmux_client import Client
from ccmux_client.demo.sandbox import demo_server
from ccmux_client.demo.sessions import DEMO_SESSIONS, RECORDINGS, SIZE
from tests.support import ROOT
from tests.support.mux import wait_for


@pytest.fixture
def scratch(mux):
    """Where the demo makes its folder. `mux.processes` then finds its processes too."""
    (folder := mux.root / "t").mkdir()
    mux.env["TMPDIR"] = str(folder)
    return folder


def nothing_is_left(mux, scratch):
    return not mux.processes() and not list(scratch.iterdir()) and not list(mux.home.iterdir())


@pytest.mark.slow
@pytest.mark.long
def test_the_demo_waits_for_answers_follows_them_and_touches_nothing_of_the_users(mux, scratch):
    mux.configure("not: [valid\n")
    tty = mux.tty("demo", size=(120, 40), env={"XDG_CONFIG_HOME": str(mux.home), "XDG_CACHE_HOME": str(mux.home)})
    tty.expect("ccmux demo: recordings")
    tty.send("c")
    tty.expect("only recordings")
    tty.send("/rounding\r")
    tty.expect(r"(?s)\dk tokens.*\$0\.0.*\+ +return round\(.*y approve")
    tty.send("n")
    tty.expect("Rejected update to totals.py")
    tty.send("/\x15cache\r")
    tty.expect(r"(?s)has a question.*1-3 choose")
    tty.send("2")
    tty.expect("→ In memory")
    tty.send("\x03")
    assert tty.wait() == 0
    assert nothing_is_left(mux, scratch)
    assert os.listdir(mux.env["CCMUX_HOME"]) == ["config.yaml"]


@pytest.mark.long
def test_with_no_terminal_it_prints_a_turn(mux, scratch):
    printed = mux.run("demo", timeout=90).stdout
    assert re.search(
        r"(?s)recordings.*rounding +awaiting_confirmation +Edit.*approve.*tool_use.*rounding +idle", printed
    )
    assert nothing_is_left(mux, scratch)


@pytest.mark.long
@pytest.mark.parametrize("early", [True, False], ids=["starting", "running"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_leaves_nothing_behind(mux, scratch, number, early):
    tty = mux.tty("demo")
    if early:
        wait_for(lambda: list(scratch.iterdir()), "the demo's folder")
    else:
        tty.expect("rounding")
    os.killpg(tty.process.pid, number)
    assert tty.process.wait(30) in (-number, 128 + number)
    wait_for(lambda: nothing_is_left(mux, scratch), lambda: f"an end to {mux.processes()}")
    assert b"Traceback" not in tty.output


@pytest.mark.long
def test_each_recording_takes_a_refusal_as_soon_as_its_dialog_is_seen(mux, scratch, monkeypatch):
    def refuse(name):
        client.wait(name, "awaiting_confirmation", timeout=60)
        client.deny(name)
        return client.wait(name, "idle", timeout=30).agent

    monkeypatch.setenv("TMPDIR", str(scratch))
    asking = {name: part.agent for name, part in DEMO_SESSIONS.items() if part.refusals}
    with (
        demo_server() as variables,
        Client(home=variables["CCMUX_HOME"]) as client,
        ThreadPoolExecutor(len(asking)) as pool,
    ):
        assert list(pool.map(refuse, asking)) == list(asking.values())


def test_every_dialog_has_a_recorded_refusal_and_no_recording_names_a_folder():
    for part in DEMO_SESSIONS.values():
        takes = {
            path.name.split(".")[1]: read_recording(str(path)) for path in Path(RECORDINGS).glob(f"{part.recording}.*")
        }
        assert ("no" in takes) == bool(part.refusals)
        for take in takes.values():
            assert (take.agent, take.cols, take.rows) == (part.agent, *SIZE)
            assert sum(isinstance(what, Typed) for _, what in take.events) == bool(part.refusals)
            assert not re.search(
                rb"/(tmp|home|root)/", b"".join(what for _, what in take.events if isinstance(what, bytes))
            )


@pytest.mark.long
def test_the_pictures_show_who_waits_and_need_nothing_from_elsewhere(mux):
    env = mux.env | {"PYTHONPATH": ""}  # the script makes a `Mux` of its own, from the installed pyghostty
    subprocess.run([sys.executable, ROOT / "scripts/make_picture.py", mux.root], env=env, check=True)
    for picture in (folder / name for folder in (mux.root, ROOT / "docs") for name in ("dashboard.svg", "attach.svg")):
        assert "Needsyou" in "".join(ElementTree.parse(picture).getroot().itertext())
        assert re.findall(r"\w+://[^\"]*|url\(|/tmp", picture.read_text()) == ["http://www.w3.org/2000/svg"]
