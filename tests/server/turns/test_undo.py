"""`undo` puts back exactly what a turn changed, and loses nothing."""

import os
import random
import shlex
import shutil
import stat
import time
from pathlib import Path

import pytest

from ccmux.errors import NoServer
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, git, make_repository


def files_in(folder, skip=(".git", "a.jsonl", "a.keys", "go")):
    """Each file's bytes and whether it can be run, and each link's target."""
    found = {}
    for entry in os.scandir(folder):
        if entry.is_symlink():
            found[entry.name] = os.readlink(entry)
        elif entry.name in skip or entry.name.startswith("go"):
            continue
        elif entry.is_dir():
            found |= {f"{entry.name}/{name}": value for name, value in files_in(entry).items()}
        else:
            with open(entry, "rb") as file:
                found[entry.name] = file.read(), os.access(entry, os.X_OK)
    return found


@pytest.mark.slow
def test_undo_saves_later_edits_and_prints_the_command_that_brings_them_back(mux, repository, turn):
    calc, mine = repository / "src/calc.py", repository / "mine.txt"
    turn("echo agent >src/calc.py; mkdir -p a/b; touch a/b/new")
    calc.write_text("edited since\n")
    mine.write_text("not the turn's\n")
    *said, back = mux.run("undo", "a").stdout.splitlines()
    assert said == [
        "undid turn 1: 2 files put back",
        "  src/calc.py (edited since; that version is saved too)",
        "  a/b/new",
    ]
    assert (calc.read_text(), mine.read_text(), (repository / "a").exists()) == (
        "original\n",
        "not the turn's\n",
        False,
    )
    assert "undone already" in mux.refusal("undo", "a")
    calc.write_text("edited after the undo\n")
    mux.run(*shlex.split(back.partition(": ccmux ")[2]))
    assert (calc.read_text(), (repository / "a/b/new").exists()) == ("edited since\n", True)
    assert not mux.client.turns("a")[0].undone
    mux.client.undo("a", restore=2)
    assert calc.read_text() == "edited after the undo\n"


@pytest.mark.slow
def test_the_users_repository_is_not_written_and_its_filters_do_not_change_a_byte(mux, repository, turn):
    git(repository, "config", "filter.strip.clean", "sed /output/d")
    commit(repository, ".gitattributes", "* text=auto\n*.nb filter=strip\n")
    commit(repository, "book.nb", "code\noutput\n")
    commit(repository, "dos.txt", "one\r\ntwo\r\n")
    (repository / "staged.txt").write_text("only staged\n")
    (repository / "key").write_text("secret\n")
    (repository / "key").chmod(0o600)
    git(repository, "add", "staged.txt")
    secret = git(repository, "hash-object", "key").strip()
    before, own = files_in(repository), files_in(repository / ".git", ["objects"])
    turn("echo new | tee book.nb dos.txt staged.txt >key")
    mux.client.turns("a")
    assert files_in(repository / ".git", ["objects"]) == own
    assert secret not in git(repository, "cat-file", "--batch-all-objects", "--batch-check")
    git(repository, "reset")
    git(repository, "gc", "--prune=now")
    mux.client.undo("a")
    assert files_in(repository) == before
    assert stat.S_IMODE((repository / "key").stat().st_mode) == 0o600


@pytest.mark.slow
def test_undo_leaves_alone_what_it_has_no_copy_of(mux, repository, turn):
    commit(repository, ".gitignore", ".env\n*.log\n*.gen\n")
    for name in (".env", "shrinks", "grows", "becomes-folder", "forced.gen"):
        (repository / name).write_text("mine\n")
    git(repository, "add", "-f", "forced.gen")
    os.truncate(repository / "shrinks", 40 << 20)
    grow = "python -c 'import os; os.truncate(\"grows\", 40 << 20)'"
    turn(
        f"echo '*.log' >.gitignore; echo small >shrinks; {grow}; git init -q nested; echo new >forced.gen;"
        " rm becomes-folder; mkdir becomes-folder; touch becomes-folder/out.log"
    )
    unknown = {one.path for one in mux.client.turns("a")[0].files if one.added is None}
    assert unknown == {".env", "grows", "nested", "shrinks"}
    assert "mine" not in mux.client.diff("a", turn=1).patch.replace("-mine", "")
    undone = mux.client.undo("a")
    assert undone.files == (".gitignore", "forced.gen")
    assert undone.skipped == (".env", "becomes-folder", "grows", "nested", "shrinks")
    assert [(repository / name).read_text() for name in (".env", "shrinks")] == ["mine\n", "small\n"]
    assert (repository / "becomes-folder/out.log").exists()


@pytest.mark.slow
def test_a_file_in_an_ignored_folder_comes_back_but_none_in_a_nested_repository_is_overwritten(mux, repository, turn):
    commit(repository, ".gitignore", "dist/\n")
    (repository / "dist").mkdir()
    for name in ("dist/tracked", "dist/built"):
        (repository / name).touch()
    git(repository, "add", "-f", "dist/tracked")
    turn("rm -r src dist/tracked")
    make_repository(repository / "src").joinpath("calc.py").write_text("another repository's\n")
    undone = mux.client.undo("a")
    assert (undone.files, undone.skipped) == (("dist/tracked",), ("src/calc.py",))
    assert (repository / "src/calc.py").read_text() == "another repository's\n"


@pytest.mark.slow
def test_an_undo_that_a_crash_cuts_short_is_finished_and_still_has_the_users_edits(mux, repository, turn):
    mux.patch_server(
        "import os\nreplace = os.replace\n"
        "def crashing(source, target, **folders):\n"
        f"    if target == 'two' and not os.path.exists('{mux.root}/crashed'):\n"
        f"        os.mkdir('{mux.root}/crashed'); os._exit(1)\n"
        "    replace(source, target, **folders)\n"
        "os.replace = crashing"
    )
    for name in ("one", "two"):
        commit(repository, name, "original\n")
    turn("echo agent | tee one >two")
    (repository / "one").write_text("mine\n")
    with pytest.raises(NoServer):
        mux.client.undo("a")
    assert "--restore 1" in mux.client.undo("a").notes[0]
    assert git(repository, "status", "--porcelain") == ""
    mux.client.undo("a", restore=mux.client.turns("a")[0].saved)
    assert [(repository / name).read_text() for name in ("one", "two")] == ["mine\n", "agent\n"]


@pytest.mark.slow
def test_undo_keeps_commits_and_refuses_on_another_branch(mux, repository, turn):
    turn("echo agent >src/calc.py; git commit -qam agent")
    turn("true")
    assert "--turn 1" in mux.run("undo", "a").stdout
    git(repository, "switch", "-qc", "other")
    assert "switch back first" in mux.refusal("undo", "a")
    git(repository, "switch", "-q", "main")
    assert "the commits stay" in mux.client.undo("a").notes[0]
    assert git(repository, "status", "--porcelain") == " M src/calc.py\n"


@pytest.mark.slow
def test_a_snapshot_that_cannot_be_read_changes_no_file_and_a_broken_index_is_made_again(mux, repository, turn):
    turn("echo agent >src/calc.py; touch new")
    mux.client.turns("a")
    blob = git(repository, "rev-parse", "HEAD:src/calc.py").strip()
    (repository / f".git/objects/{blob[:2]}/{blob[2:]}").rename(mux.root / "blob")
    before = files_in(repository)
    assert "nothing was changed" in mux.refusal("undo", "a")
    assert files_in(repository) == before
    (mux.root / "blob").rename(repository / f".git/objects/{blob[:2]}/{blob[2:]}")
    (store,) = Path(mux.paths.turns).glob("*/*.git")
    (store / "index").write_text("")
    (store / "index.lock").touch()
    assert mux.client.undo("a").files == ("new", "src/calc.py")


def shuffle(folder, chance, outside):
    names = ["x", "y", "-n l\né", os.fsdecode(b"\xff"), ":(top)*"]
    for _ in range(12):
        path = folder
        for name in chance.choices(names, k=chance.randint(1, 3)):
            if path != folder and (path.is_symlink() or not path.is_dir()):
                path.unlink(missing_ok=True)
                path.mkdir()
            path /= name
        kind = chance.choice(["text", "text", "binary", "script", "link", "nothing"])
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        if kind == "link":
            path.symlink_to(outside)
        elif kind != "nothing":
            path.write_bytes(chance.randbytes(8) + b"\0" if kind == "binary" else b"%d\r\n" % chance.randrange(10))
            path.chmod(0o755 if kind == "script" else 0o644)


@pytest.mark.slow
def test_any_turns_are_undone_and_restored_exactly(mux, repository):
    chance, outside, agent = random.Random(12), mux.root / "outside", Fake.start(mux)
    outside.mkdir()
    (outside / "x").write_text("outside")
    states = [files_in(repository)]
    for number in range(5):
        mux.client.send("a", f"hold go{number}")
        shuffle(repository, chance, outside)
        agent.let(f"go{number}")
        mux.client.result("a")
        states.append(files_in(repository))
    saved = []
    for state in states[-2::-1]:
        saved.append(mux.client.undo("a").saved)
        assert files_in(repository) == state
    for state in states[1:]:
        mux.client.undo("a", restore=saved.pop())
        assert files_in(repository) == state
    assert files_in(outside) == {"x": (b"outside", False)}


@pytest.mark.slow
@pytest.mark.long
def test_the_oldest_turns_go_when_there_is_no_room_and_all_go_with_age(mux, repository, turn):
    mux.patch_server("from ccmux.base import limits; limits.SESSION_SNAPSHOT_BYTES = 3_700_000")
    for _ in range(5):
        turn("head -c 1000000 /dev/urandom >noise")
    kept = [one.number for one in mux.client.turns("a")]
    (store,) = Path(mux.paths.turns).iterdir()
    assert (kept[0] > 1, kept[-1]) == (True, 5)
    assert sum(path.stat().st_size for path in store.rglob("*") if "borrowed" not in path.parts) < 3_700_000
    assert mux.client.undo("a", turn=kept[0]).files == ("noise",)
    mux.client.kill("a")
    mux.run("server", "stop")
    mux.patch_server(f"import time; time.time = lambda: {time.time() + 15 * 86_400}")
    Path(mux.paths.state, "clock.json").unlink()  # with no earlier reading, the wall clock is believed
    mux.run("server", "start")
    wait_for(lambda: not store.exists())


@pytest.mark.slow
@pytest.mark.parametrize("takes_in", ["rebase -X theirs", "merge --no-edit -X ours"])
def test_undo_takes_back_no_work_that_came_from_another_branch(mux, repository, turn, takes_in):
    git(repository, "worktree", "add", others := mux.root / "others")
    commit(others, "theirs", "their work\n")
    commit(others, "src/calc.py", "theirs\n")
    turn("echo mine >src/calc.py; git commit -qam mine")
    turn("touch own; git add own; git commit -qm own")
    turn(f"git {takes_in} others >/dev/null 2>&1")
    before = files_in(repository)
    for number, file in ((3, "theirs"), (1, "src/calc.py")):
        assert f"have changed {file}" in mux.refusal("undo", "a", "--turn", str(number))
    assert files_in(repository) == before
    assert mux.client.undo("a", turn=2).files == ("own",)
