import json
from pathlib import Path

import pytest

from ccmux.errors import CcmuxError, NotTrusted, SessionEnded
from tests.support.mux import wait_for
from tests.support.puppet import Puppet
from tests.support.repository import commit, gate, git, make_repository


def configure(mux, repository, **commands):
    (repository / ".ccmux.yaml").write_text(json.dumps(commands))
    mux.client.trust(repository)


def test_commands_run_only_while_they_are_the_trusted_ones(mux, repository):
    (repository / ".ccmux.yaml").write_text("setup: touch ready\n")
    assert f"ccmux trust {repository}" in mux.refusal("new", "-d", "--worktree", "a", "cat")
    assert (git(repository, "branch"), mux.client.ls()) == ("* main\n", [])
    assert "touch ready" in mux.run("trust", "src").stdout
    (repository / ".ccmux.yaml").write_text("# A comment.\nsetup: 'touch ready'\n")
    shown = mux.client.repository_commands()
    assert shown.trusted

    (repository / ".ccmux.yaml").write_text("setup: touch ready\ncheck: other\n")
    with pytest.raises(NotTrusted):
        mux.new("cat", worktree="a")
    with pytest.raises(NotTrusted, match="changed since"):
        mux.client.trust(digest=shown.digest)
    assert mux.client.trust().trusted
    assert not mux.client.trust(revoke=True).trusted


@pytest.mark.slow
def test_at_a_terminal_the_commands_are_shown_and_the_user_is_asked(mux, repository):
    (repository / ".ccmux.yaml").write_text("setup: echo made$((40+2))\n")
    terminal = mux.tty("new", "--worktree", "a", "cat")
    terminal.expect(r"setup: +echo made(?s:.*)Trust them")
    terminal.send("y\r")
    terminal.expect("made42")


@pytest.mark.slow
@pytest.mark.parametrize("crash", [False, True])
def test_a_prompt_waits_for_the_program_and_never_reaches_the_set_up(mux, repository, crash):
    waits, _, opened = gate(mux.root)
    configure(mux, repository, setup=f"printf 'looks ready\\n$ '; {waits}; bash -c '! read -t 0'")
    name = mux.shell("printf '\\nagent> '; read line; echo got $line; cat", worktree="a")
    mux.expect(name, "looks ready")
    wait_for(lambda: mux.info(name).description == "setting up")
    if crash:
        mux.crash_server()
    assert "nothing was typed" in mux.refusal("send", name, "early", "--timeout", "1.5", code=124)
    with pytest.raises(CcmuxError, match="still setting that worktree up"):
        mux.new("cat", worktree="a")
    sending = mux.background("send", name, "hello")
    assert mux.states(name) == []
    opened.touch()
    assert sending.wait() == 0
    mux.expect(name, "got hello")


def test_a_failed_set_up_stays_readable_and_is_tried_again_until_it_succeeds(mux, repository):
    configure(mux, repository, setup=f"echo run >>{mux.root}/runs; echo no network\ntest -e {mux.root}/fixed\n:")
    name = mux.shell("echo agent on $CCMUX_PORT in ${PWD##*/}", worktree="a", cwd=repository / "src")
    assert mux.wait(name, "exited").exit_code == 1
    screen = mux.client.read(name)
    assert "no network" in screen and "ccmux resume a" in screen and "agent on" not in screen
    with pytest.raises(SessionEnded):
        mux.client.send(name, "hello")
    (mux.root / "fixed").touch()
    for _ in range(2):
        mux.client.resume(name)
        mux.expect(name, f"agent on {mux.client.worktrees()[0].port} in src")
        mux.wait(name, "exited")
    assert (mux.root / "runs").read_text() == "run\nrun\n"


def test_only_ignored_files_inside_the_repository_are_copied(mux, repository, worktree):
    (mux.root / "outside").mkdir()
    (mux.root / "outside/key").write_text("secret")
    (repository / "conf").symlink_to(mux.root / "outside")
    git(repository, "add", "conf")
    commit(repository, ".gitignore", ".env*\n*.local\n")
    git(repository, "branch", "old")
    git(repository, "rm", "conf")
    commit(repository, ".gitignore", ".env*\n*.local\n*.new\n")
    (repository / "conf").mkdir()
    for name in (".env", ".env.big", "src/:a b.local", "conf/x.local", "draft", "token.new"):
        (repository / name).write_text(name)
    (repository / ".env").chmod(0o600)
    (repository / ".env.in").symlink_to(repository / ".env")
    (repository / ".env.out").symlink_to(mux.root / "outside/key")
    (repository / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf.env*\r\n!.env.big\r\n*.local\r\n./draft\r\n*.new")

    tree = Path(mux.info(mux.new("cat", worktree="old")).worktree)
    assert git(tree, "status", "--porcelain", "--ignored", "-z").split("\0")[:-1] == [
        "!! .env",
        "!! .env.in",
        "!! src/:a b.local",
    ]
    assert (tree / ".env").stat().st_mode & 0o777 == 0o600
    assert (tree / ".env.in").resolve() == tree / ".env"
    assert [line.partition(" ")[0] for line in mux.client.problems] == [".env.out", "conf/x.local", "token.new"]
    assert [path.name for path in (mux.root / "outside").iterdir()] == ["key"]

    (repository / ".worktreeinclude").write_text(".env\n../outside/key\n")
    with pytest.raises(CcmuxError, match=r"\.worktreeinclude: line 2: .* leads out of the repository"):
        worktree("bad")
    assert "bad" not in git(repository, "branch")


@pytest.mark.slow
@pytest.mark.long
def test_worktrees_have_their_own_ten_ports_and_are_torn_down(mux, repository, worktree):
    other = make_repository(mux.root / "other")
    tree = worktree("a")
    worktree("b"), worktree("a", cwd=other)
    ports = sorted(one.port for one in mux.client.worktrees(all=True))
    assert len(ports) == 3 and ports[0] + 10 <= ports[1] <= ports[2] - 10
    port = mux.client.worktrees()[0].port

    configure(mux, repository, teardown=f"touch log; echo $PWD $CCMUX_PORT >{mux.root}/down; cat {mux.root}/allowed")
    assert "the teardown exited with 1 (cat:" in mux.refusal("worktree", "remove", "a")
    (tree / "log").unlink()
    (mux.root / "allowed").touch()
    mux.client.remove_worktree("a")
    assert (mux.root / "down").read_text() == f"{tree} {port}\n"
    (mux.root / "down").unlink()
    mux.run("worktree", "remove", "b", "--no-teardown")
    assert not (mux.root / "down").exists()
    assert [one.repository for one in mux.client.worktrees(cwd=mux.home)] == [str(other)]


@pytest.mark.slow
@pytest.mark.long
def test_the_list_says_how_each_worktree_stands(mux, repository, worktree):
    worktree("squashed", {"a": "1", "b": "2"})
    worktree("clashing", {"src/calc.py": "mine\n"})
    tree = Path(mux.info(mux.new("cat", worktree="dirty", name="busy")).worktree)
    (tree / "new").touch()
    git(repository, "merge", "--squash", "squashed")
    git(repository, "commit", "-m", "Squash")
    commit(repository, "src/calc.py", "theirs\n")
    fields = ("session", "ahead", "behind", "dirty", "merged", "conflicts")
    assert {one["branch"]: [one[name] for name in fields] for one in mux.json("worktree", "ls")} == {
        "squashed": [None, 2, 2, False, True, []],
        "clashing": [None, 1, 2, False, False, ["src/calc.py"]],
        "dirty": ["busy", 0, 2, True, True, []],
    }
    assert "conflicts in src/calc.py" in mux.run("worktree", "ls").stdout
    words = {"_CCMUX_COMPLETE": "bash_complete", "COMP_WORDS": "ccmux merge ", "COMP_CWORD": "2"}
    assert mux.run(env=words).stdout.split() == [f"plain,{name}" for name in ("busy", "clashing", "dirty", "squashed")]


def test_a_worktree_counts_with_its_repository_in_usage(mux, repository):
    made = Puppet(mux, "made", worktree="a")
    for puppet in (made, Puppet(mux, "main"), Puppet(mux, "visitor", cwd=mux.info("made").worktree)):
        puppet.says("working")
        puppet.says("idle")
    assert [one["project"] for one in mux.json("usage")["projects"]] == [str(repository)]
