"""`resume` and `kill` on real sessions, however their agents were launched."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import talker
from tests.support.mux import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def claude(mux):
    talker.install(mux)


def starts(mux, name, count):
    def found():
        lines = (mux.home / "starts").read_text().splitlines() if (mux.home / "starts").exists() else []
        own = [start for start in map(json.loads, lines) if start["env"]["CCMUX_SESSION"] == uid]
        return own if len(own) == count else None

    uid = mux.info(name).uid
    return wait_for(found, lambda: f"start {count} of {name}:\n{mux.client.read(name)}")


def conversation(mux, name):
    """Says something in the session, and returns its conversation's id."""
    session_id = wait_for(lambda: mux.info(name).session_id, lambda: mux.client.read(name))
    mux.client.keys(name, "hello", "Enter")
    mux.expect(name, "said")
    return session_id


def resume_after_stop(mux, *arguments, **options):
    mux.run("server", "stop", "--force")
    return mux.run("resume", *arguments, **options)


def notes(done, name):
    return " ".join(line for line in done.stderr.splitlines() if line.startswith(f"ccmux: {name}: "))


def test_only_a_resume_by_name_runs_a_command_again(mux):
    Path(mux.paths.rules[-1]).mkdir(parents=True, mode=0o700)
    Path(mux.env["CCMUX_HOME"]).chmod(0o700)
    Path(mux.paths.rules[-1], "own.yaml").write_text("name: own\nprocess_names: [own]\nidle_regex: '>'")
    mux.script("own", 'echo "$1" >> runs; read x')
    commands = {"described": ["own", "drop the table"], "print": ["claude", "-p", "drop the table"]}
    commands["inside"] = ["sh", "-c", "true && claude -p 'drop the table'"]
    for name, command in commands.items():
        mux.new(*command, name=name)
    wait_for(lambda: all(info.agent for info in mux.client.ls()) and (mux.folder / "runs").exists())
    starts(mux, "print", 1), starts(mux, "inside", 1)
    done = resume_after_stop(mux)
    assert done.stdout == "" and all(info.lost for info in mux.client.ls())
    assert all(f"`ccmux resume {name}`" in notes(done, name) for name in commands)
    mux.run("resume", "described")
    wait_for(lambda: (mux.folder / "runs").read_text() == "drop the table\n" * 2)
    assert "drop the table" not in mux.client.kill("print")


def test_the_conversation_comes_back_however_it_was_launched(mux):
    mux.script("braces", 'export ACCOUNT=braces\nexec claude "${@}"')
    mux.script("deaf", 'export ACCOUNT=deaf\nexec claude --model big "drop the table"')
    mux.script("typed", 'ACCOUNT=typed claude "$@"')
    (mux.folder / "sub").mkdir()
    (mux.folder / "go.py").write_text(
        "import os, sys\nos.environ['ACCOUNT'] = 'python'\nos.chdir('sub')\n"
        "os.execvp('claude', ['claude', *sys.argv[1:]])"
    )
    commands = {
        "inline": ["bash", "-c", "claude"],
        "assigned": ["bash", "-c", "ACCOUNT=assigned claude 'drop the table'"],
        "braces": ["braces", "drop the table"],
        "python": ["python", "go.py"],
        "deaf": ["deaf"],
        "typed": ["bash", "--norc"],
        "unknown": ["claude", "--future-switch", "drop the table"],
    }
    for name, command in commands.items():
        mux.new(*command, name=name)
    mux.new("claude", name="token", env={"TOKEN": "hush-hush"})
    mux.client.keys("typed", "typed", "Enter")
    ids = {name: conversation(mux, name) for name in (*commands, "token")}
    for count in (2, 3):
        done = resume_after_stop(mux, env={"CLAUDE_CONFIG_DIR": str(mux.root / "elsewhere")})
        latest = {name: starts(mux, name, count)[-1] for name in ids}
        assert {name: start["options"].get("--resume") for name, start in latest.items()} == ids
        assert [name for name, start in latest.items() if start["prompts"]] == []
        accounts = {name: start["env"]["ACCOUNT"] for name, start in latest.items() if "ACCOUNT" in start["env"]}
        assert accounts == {name: name for name in ("assigned", "braces", "python", "typed")}
        assert [name for name in ids if notes(done, name)] == (["deaf", "token"] if count == 2 else [])
        if count == 2:
            assert "ACCOUNT" in notes(done, "deaf") and "TOKEN" in notes(done, "token")
        wait_for(lambda: {info.name: info.agent and info.session_id for info in mux.client.ls()} == ids)
    assert not any(b"hush-hush" in path.read_bytes() for path in Path(mux.paths.state).rglob("*") if path.is_file())


def test_a_missing_transcript_is_told_and_its_id_is_kept(mux):
    mux.new("claude", name="gone")
    mux.new("claude", name="blank")
    session_id = conversation(mux, "gone")
    wait_for(lambda: mux.info("blank").session_id)
    mux.run("server", "stop", "--force")
    (transcript,) = mux.home.glob(f".claude/projects/*/{session_id}.jsonl")
    moved = transcript.rename(mux.root / "moved")
    done = mux.run("resume", code=1)
    assert done.stdout == "blank\n" and "afresh" in notes(done, "blank")
    assert str(transcript) in notes(done, "gone") and str(transcript) in mux.refusal("resume", "gone")
    moved.rename(transcript)
    mux.run("resume", "gone")
    assert starts(mux, "gone", 2)[-1]["options"] == {"--resume": session_id}


@pytest.mark.long
def test_the_line_that_kill_prints_works_after_a_resume(mux):
    (mux.folder / "mine.json").write_text('{"theme": "mine"}')
    mux.new("bash", "--norc", name="a")
    mux.client.keys("a", "claude --settings mine.json", "Enter")
    session_id = conversation(mux, "a")
    for count in (2, 3):
        resume_after_stop(mux)
        assert len(starts(mux, "a", count)[-1]["settings"]["hooks"]["Stop"]) == 1
        conversation(mux, "a")
    line = mux.run("kill", "a").stdout.partition("conversation: ")[2]
    subprocess.run(["sh", "-c", line], env=mux.env, cwd="/", input=b"", check=True)
    start = json.loads((mux.home / "starts").read_text().splitlines()[-1])
    assert (start["options"], start["settings"]) == ({"--resume": session_id}, {"theme": "mine"})


@pytest.mark.parametrize("how", ["reboot", "stop"])
@pytest.mark.long
def test_resume_says_whose_turn_was_cut_short_and_what_stays_lost(mux, how):
    for name in ("busy", "resting"):
        mux.new("claude", name=name)
    for name in ("plain", "left"):
        mux.new("bash", "--norc", name=name)
    mux.client.keys("left", "claude", "Enter")
    ids = {name: conversation(mux, name) for name in ("busy", "resting", "left")}
    mux.client.keys("left", "/exit", "Enter")
    wait_for(lambda: mux.info("left").agent is None)
    mux.client.keys("busy", "work", "Enter")
    mux.wait("busy", "thinking")
    mux.client.rename("plain", "shell")  # which waits until all is stored
    mux.crash_everything() if how == "reboot" else mux.run("server", "stop", "--force")
    mux.run("usage")  # A server that only reads must not forget it.
    done = mux.run("resume")
    assert done.stdout == "busy\nresting\n"
    assert "cut short" in notes(done, "busy") and not notes(done, "resting")
    assert "`ccmux resume shell`" in notes(done, "shell") and f"--resume {ids['left']}" in notes(done, "left")
    assert f"--resume {ids['left']}" in notes(mux.run("resume", "left"), "left")
    assert f"--resume {ids['left']}" in mux.client.kill("left")
