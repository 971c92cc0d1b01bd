"""`conversations` and `import`, with a server and a fake agent."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from ccmux.errors import CcmuxError
from ccmux_server.git.worktrees import worktree_folder
from tests.support.disks import Disk
from tests.support.mux import wait_for
from tests.support.repository import commit, gate, git, make_repository
from tests.support.sandboxes import Boxed
from tests.support.stored import claude_conversation, codex_conversation, install_fake_claude
from tests.support.transcripts import MODEL, TURN_END, append, reply, user


@pytest.fixture
def stored(mux):
    install_fake_claude(mux)
    return claude_conversation(mux.home, mux.folder, "fake-a")


def spend(mux, name, tokens):
    mux.client.send(name, f"spend {tokens} {MODEL}", wait=True, timeout=30)


def counts(mux, name, tokens, in_all):
    def found():
        own, total = mux.info(name).usage, mux.json("usage")["total"]["usage"] or {}
        return own and own.total, sum(total.values())

    wait_for(lambda: found() == (tokens, in_all), found)


def test_here_is_the_project_with_its_subfolders_and_worktrees_and_needs_no_server(mux):
    main, other = make_repository(mux.folder / "shop"), make_repository(mux.folder / "shop-2")
    git(main, "worktree", "add", "-b", "side", mux.folder / "side")
    folders = {"top": main, "below": main / "src/gone", "side": mux.folder / "side", "other": other}
    folders["removed"] = Path(worktree_folder(str(main), mux.paths.worktrees), "fix")
    for at, (id, folder) in enumerate(folders.items(), 1):
        claude_conversation(mux.home, folder, id, at=at)
    codex_conversation(mux.home, main, "thread", "\x1b[2Jred\x1b]52;c;x\x07", at=9)
    claude_conversation(mux.home, main, "broken").write_bytes(bytes(10))
    here = mux.run("conversations", "--here", cwd=mux.folder / "side")
    assert [row.split()[0] for row in here.stdout.splitlines()] == ["ID", "thread", "removed", "side", "below", "top"]
    assert "broken.jsonl" in here.stderr and "\x1b" not in here.stdout
    assert mux.json("conversations", "--agent", "codex") == [
        {
            "id": "thread",
            "agent": "codex",
            "cwd": str(main),
            "title": "[2Jred ]52;c;x",
            "updated_at": 9,
            "session": None,
        }
    ]
    assert "only of aider, claude" in mux.refusal("conversations", "--agent", "nobody")
    assert not Path(mux.paths.socket).exists()


def test_an_import_goes_on_in_its_folder_and_only_what_is_new_is_counted(mux, stored):
    before = stored.read_bytes()
    assert mux.run("import", "fake-", "-n", "old", "-d", cwd=mux.home).stdout == "old\n"
    assert mux.run("result", "old").stdout == "The old answer.\n"
    assert (mux.info("old").cwd, stored.read_bytes()) == (str(mux.folder), before)
    assert [one.session for one in mux.client.conversations()] == ["old"]
    spend(mux, "old", 7)
    counts(mux, "old", 7, 7)
    assert mux.info("old").cost == pytest.approx(7 * 15 / 1e6)

    mux.crash_everything()
    mux.run("resume")
    spend(mux, "old", 4)
    counts(mux, "old", 11, 11)
    assert mux.client.log("old").entries[0].text == "the old prompt"


def test_a_conversation_is_open_in_one_session_also_when_imports_race_or_an_ended_one_resumes(mux, stored):
    mux.new("claude", "--resume", "fake-a", name="first")
    wait_for(lambda: mux.info("first").usage)
    assert "is open in session first" in mux.refusal("import", "fake-a", "-d")
    mux.crash_everything()
    append(stored, user("outside"), reply("outside"), TURN_END)

    mux.health()
    racing = [mux.background("import", "fake-a", "-d", stderr=subprocess.PIPE, text=True) for _ in range(3)]
    outputs = sorted(each.communicate() for each in racing)
    assert [out for out, _ in outputs] == ["", "", "work\n"]
    assert all("is open in session work" in error for _, error in outputs[:2])
    assert "is open in session work" in mux.refusal("resume", "first")
    spend(mux, "work", 7)
    counts(mux, "work", 7, 107)


def test_each_refusal_names_its_cause_and_starts_nothing(mux, stored):
    claude_conversation(mux.home, mux.folder / "gone", "fake-b", at=1)
    codex_conversation(mux.home, mux.folder, "thread")
    claude_conversation(mux.home, mux.folder, "damaged-one").write_bytes(bytes(10))

    def refusal(id, **options):
        with pytest.raises(CcmuxError) as raised:
            mux.client.import_conversation(id, **options)
        return str(raised.value)

    assert "2 conversations begin with 'fake': fake-a (claude), fake-b (claude)" in refusal("fake")
    assert "gone: it does not exist" in refusal("fake-b")
    assert "codex is not installed" in refusal("thread")
    assert "does not start codex" in refusal("thread", run=["claude"])
    assert "it is not text" in refusal("damaged-one")
    assert all("no stored conversation" in refusal(id) for id in ("", "--resume", "*", "x" * 100_000))
    with subprocess.Popen([mux.bin / "claude", "--resume", "fake-a"], **outside(mux)) as agent:
        wait_for(lambda: list(mux.home.glob(".claude/sessions/*")))
        assert f"is open in process {agent.pid}" in refusal("fake-a")
        agent.kill()
    assert mux.client.ls() == []


def outside(mux):
    _, terminal = os.openpty()
    return {"stdin": terminal, "stdout": subprocess.DEVNULL, "env": mux.env, "cwd": mux.folder}


@pytest.mark.slow
def test_an_import_during_a_merge_changes_no_file_and_its_prompt_waits(mux):
    install_fake_claude(mux)
    main, (check, reached, opened) = make_repository(mux.folder / "shop"), gate(mux.root)
    commit(main, ".ccmux.yaml", json.dumps({"check": check}))
    mux.client.trust(main)
    worktree = Path(mux.info(mux.new("cat", worktree="fix", cwd=main)).worktree)
    commit(worktree, "work.txt", "work\n")
    claude_conversation(mux.home, worktree, "fake-a")
    merging = mux.background("merge", "fix", cwd=main)
    wait_for(reached.exists)
    assert mux.client.import_conversation("fake-a", name="old").worktree == str(worktree)
    mux.wait("old", "idle")
    mux.run("send", "old", "sh touch typed", "--timeout", "0.3", code=124)
    opened.touch()
    assert merging.wait(30) == 0
    assert (main / "work.txt").exists() and not (worktree / "typed").exists()


@pytest.mark.long
def test_a_conversation_whose_folder_has_a_sandbox_is_not_run_outside_it(mux):
    install_fake_claude(mux)
    boxed = Boxed(mux)
    boxed.start("cat")
    claude_conversation(mux.home, boxed.folder() / "src", "fake-a")
    assert "is now in the sandbox" in mux.refusal("import", "fake-a", "-d")


@pytest.mark.long
def test_on_a_full_disk_the_import_runs_and_says_that_it_is_not_stored(mux):
    with Disk(mux.env["CCMUX_HOME"]) as disk:
        install_fake_claude(mux)
        path = claude_conversation(mux.home, mux.folder, "fake-a")
        before = path.read_bytes()
        mux.health()
        disk.fill()
        assert "No space left" in mux.run("import", "fake-a", "-d").stderr
        assert (mux.run("result", "work").stdout, path.read_bytes()) == ("The old answer.\n", before)
        disk.free()
        mux.run("server", "stop", "--force")


@pytest.mark.long
def test_the_dashboard_finds_and_imports_one(mux, stored):
    for at, id in enumerate(("fake-b", "fake-c"), 1):
        claude_conversation(mux.home, mux.folder, id, user(f"the upload of {id}"), reply("1"), at=at)
    terminal = mux.tty()
    terminal.expect("keys")
    terminal.send("o")
    terminal.expect("3 conversations")
    terminal.send("upload")
    terminal.expect("2 conversations")
    terminal.send("\x1b[B")
    terminal.expect("›.*the upload of fake-b")
    terminal.send("\r")
    wait_for(lambda: [one.session_id for one in mux.client.ls()] == ["fake-b"], terminal.text)
