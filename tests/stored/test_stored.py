"""What an earlier release stored opens whole. Each numbered folder is as that format's first release wrote it."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from ccmux.base.paths import make_private_folder
from ccmux.config.settings import load_config
from ccmux.formats.stored import read_stored
from ccmux.wire.driving import WithdrawPrompt
from ccmux_client.attach.saved_layout import load_layout
from ccmux_server.git.syncing import Agreed
from ccmux_server.review.record import ReviewRecord
from ccmux_server.sandbox.sandbox import SandboxRecord
from tests.support.repository import git, make_repository

FORMAT_1 = Path(__file__).parent / "1"
CONVERSATION = "bf19a94d-083c-4726-9d22-8289c2af66dd"


def test_format_1_state(mux):
    make_private_folder(mux.paths.state)
    for part in (FORMAT_1 / "state").iterdir():
        (shutil.copytree if part.is_dir() else shutil.copy)(part, Path(mux.paths.state, part.name))
    for record in Path(mux.paths.sessions).iterdir():
        record.write_text(record.read_text().replace("/home/dev", str(mux.home)))
    transcript = mux.home / f".claude/projects/-home-dev-demo/{CONVERSATION}.jsonl"
    transcript.parent.mkdir(parents=True)
    transcript.write_text('{"type":"user","message":{"role":"user","content":"build it"}}\n')
    for _ in ("with no server", "with one"):
        listed = mux.run("ls", "--json")
        api, failed = json.loads(listed.stdout)
        assert (api["name"], api["lost"], api["session_id"], listed.stderr) == ("api", True, CONVERSATION, "")
        assert (failed["name"], failed["exit_code"]) == ("failed", 3)
        assert mux.json("usage")["total"]["usage"] == api["usage"]
        mux.run("server", "start")

    (log,) = (FORMAT_1 / "state/events").iterdir()
    read = map(json.loads, mux.run("events", "--json", "--since", "0", "--no-follow").stdout.splitlines())
    for stored in map(json.loads, log.read_text().splitlines()[1:]):
        event = next(read)
        assert all(event[key] == value for key, value in stored.items() if not isinstance(value, dict))
    assert mux.client.kill("api").endswith(f"claude --resume {CONVERSATION} --model opus")


def test_format_1_worktrees_and_trust(mux):
    make_repository(mux.folder)
    git(mux.folder, "worktree", "add", "-b", "feat/login", str(mux.root / "feat-login"))
    (mux.folder / ".ccmux.yaml").write_text("check: make test\n")
    make_private_folder(mux.paths.state)
    Path(mux.paths.state, "git.json").write_text(
        (FORMAT_1 / "git.json").read_text().replace("/home/dev", str(mux.root))
    )
    assert [(one.branch, one.port) for one in mux.client.worktrees(all=True)] == [("feat/login", 20010)]
    assert mux.client.repository_commands(name="login").trusted


def test_format_1_queued_prompts(mux):
    make_private_folder(mux.paths.state)
    shutil.copytree(FORMAT_1 / "state/sessions", mux.paths.sessions)
    make_private_folder(mux.paths.prompts)
    shutil.copy(FORMAT_1 / "prompts.json", f"{mux.paths.prompts}/yfztgw2v.json")
    mux.run("server", "start")
    assert [(one.id, one.by) for one in mux.info("api").queued] == [("p1", "device:k3f9x2ab"), ("p2", "user")]
    assert mux.request(WithdrawPrompt(session="api", id="p1")).text == "Add a test\nfor the café"


def test_format_1_turns(mux):
    make_private_folder(folder := f"{mux.paths.turns}/k3f9x2ab")
    shutil.copy(FORMAT_1 / "turns.json", folder)
    (turn,) = mux.client.turns("a")
    assert (turn.prompt, turn.files[0].path, turn.saved) == ("sh echo fixed >src/calc.py", "src/calc.py", 1)
    assert "/home/dev/work is gone" in mux.refusal("undo", "a", "--restore", "1")


@pytest.mark.slow
def test_format_1_tasks_are_listed_and_shown_with_no_server(mux):
    make_private_folder(mux.paths.state)
    shutil.copytree(FORMAT_1 / "tasks", Path(mux.paths.state, "tasks"))
    stored = [json.loads(path.read_text()) for path in sorted(FORMAT_1.glob("tasks/*"), key=lambda one: int(one.stem))]
    assert {one["step"] for one in stored} == {"start", "ready", "type", "follow", "check", "merge"}
    assert {one["info"]["state"] for one in stored} == {"queued", "running", "checking", "done", "failed", "cancelled"}

    for record, listed in zip(stored, mux.json("task", "ls"), strict=True):
        info = record["info"]
        if info["check"] is None:  # the repository's check had not been read yet, and a later release may name it
            del info["check"]
        assert info.items() <= listed.items()
        if info["id"] in ("2", "3", "9"):  # a failed check's output, a text of two lines, and a long answer
            whole = info | {key: record[key] for key in ("text", "answer", "check_output")}
            assert whole.items() <= mux.json("task", "show", info["id"]).items()
    mux.run("server", "status", code=1)


def test_format_1_config_and_rules(mux):
    mux.configure((FORMAT_1 / "config.yaml").read_text())
    config = load_config(mux.paths)
    assert (config.prefix, config.hosts[0].address, config.on_event[0].on) == ("C-a", "me@gpu.example.com", ("failed",))
    shutil.copytree(FORMAT_1 / "rules.d", mux.paths.rules[-1])
    assert "custom-ai-tool" in mux.run("rules", "list").stdout


def test_format_1_layout(mux):
    make_private_folder(mux.paths.state)
    shutil.copy(FORMAT_1 / "state/layout.json", mux.paths.state)
    saved = load_layout(mux.paths)
    (tab,) = saved.tabs
    assert (tab.panes[tab.focus].host, saved.sidebar, tab.layout.second.side_by_side) == ("box", True, False)


def test_format_2_layout(mux):
    make_private_folder(mux.paths.state)
    path = shutil.copy(FORMAT_1.with_name("2") / "layout.json", mux.paths.state)
    assert json.loads(msgspec.json.encode(load_layout(mux.paths))) == json.loads(Path(path).read_text())


@pytest.mark.parametrize(("name", "kind"), [("sandbox.json", SandboxRecord), ("agreed.json", Agreed)])
def test_format_1_sandbox(name, kind):
    path = FORMAT_1 / "sandbox" / name
    assert json.loads(path.read_text()).items() <= json.loads(msgspec.json.encode(read_stored(path, kind, 1))).items()


def test_format_1_review():
    path = FORMAT_1 / "review.json"
    record = read_stored(path, ReviewRecord, 1)
    assert json.loads(path.read_text()).items() <= json.loads(msgspec.json.encode(record)).items()
    assert [(one.made.path, one.made.line, one.made.text) for one in record.comments] == [
        ("src/calc.py", 1, "This rounds twice."),
        ("src/calc.py", 1, "Why has this gone?"),
    ]
