"""Other machines, through a real sshd."""

import json
import socket
from pathlib import Path

import pytest

from tests.support.fake_agent import Fake
from tests.support.manual import blocks, run_block
from tests.support.mux import CCMUX
from tests.support.repository import commit, make_repository
from tests.support.sshd import Sshd
from tests.support.stored import claude_conversation, install_fake_claude


@pytest.fixture
def sshd(mux):
    sshd = Sshd(mux)
    try:
        sshd.start()
        yield sshd
    finally:
        sshd.close()


def read_until(process, found):
    events = []
    while not (events and found(events[-1])):
        events.append(json.loads(process.stdout.readline()))
    return events


@pytest.mark.slow
@pytest.mark.long
def test_commands_act_there_with_the_logins_environment(mux, sshd):
    far = sshd.far
    make_repository(far.home / "repo")
    assert mux.json("--host", "box", "ls") == []
    script = 'echo "[$WHERE] [$SECRET] [$HOME] $COLORTERM"; echo far > src/calc.py; cat'
    new = ("--host", "box", "new", "-d", "--cwd", "repo", "--worktree", "job", "sh", "-c", script)
    assert mux.run(*new, env={"SECRET": "mine", "COLORTERM": "24bit"}).stdout == "job\n"
    far.expect("job", rf"\[far\] \[\] \[{far.home}\] 24bit")
    assert far.info("job").worktree.startswith(str(far.root))
    mux.run("keys", "box:job", "typed", "Enter")
    far.expect("job", "typed\ntyped")
    assert "+far" in mux.run("diff", "box:job").stdout
    commit(Path(far.info("job").worktree), "src/calc.py", "far\n")
    (far.home / "repo/.ccmux.yaml").write_text('check: test "$WHERE" = far\n')
    assert f"`ccmux --host box trust {far.home}/repo`" in mux.refusal("merge", "box:job")
    mux.run("--host", "box", "trust", "repo")
    assert "merged job into main: 1 commit," in mux.run("merge", "box:job").stdout
    assert [one["merged"] for one in mux.json("--host", "box", "worktree", "ls")] == [True]
    mux.run("--host", "box", "server", "restart")
    assert "typed" in mux.run("read", "box:job").stdout
    assert "no session is named" in mux.refusal("read", "box:other")
    mux.run("--host", "box", "server", "stop", "--force")
    assert [(one["host"], one["lost"]) for one in mux.json("--host", "box", "ls")] == [("box", True)]
    assert mux.json("ls") == []


@pytest.mark.slow
@pytest.mark.long
def test_the_other_machines_conversations_are_listed_and_imported_there(mux, sshd):
    install_fake_claude(sshd.far)
    claude_conversation(sshd.far.home, sshd.far.folder, "fake-far")
    claude_conversation(mux.home, mux.folder, "fake-near")
    listed = mux.json("--host", "box", "conversations", env={"CLAUDE_CONFIG_DIR": str(mux.home / ".claude")})
    assert [one["id"] for one in listed] == ["fake-far"]
    assert mux.run("import", "box:fake", "-d", "-n", "old").stdout == "old\n"
    assert mux.run("result", "box:old").stdout == "The old answer.\n"


def test_an_attach_outlasts_a_killed_connection(mux, sshd):
    name = sshd.far.shell("echo ready; cat")
    tty = mux.tty("attach", f"box:{name}")
    tty.expect("ready")
    sshd.kill()
    tty.expect("trying again")
    tty.send("typed meanwhile\r")
    sshd.start()
    tty.expect("typed meanwhile\ntyped meanwhile")
    tty.send("\x1cd")
    assert tty.wait() == 0
    assert tty.settings() == tty.first_settings


def test_panes_are_on_two_machines_and_one_carries_on_while_the_other_is_away(mux, sshd):
    sshd.far.new("cat", name="there")
    mux.new("cat", name="here")
    tty = mux.tty("attach", "box:there", "here", size=(120, 24))
    tty.send("far away")
    tty.expect("^far away +│$")
    sshd.kill()
    tty.expect(r"box:there  \? unknown")
    tty.send(", and late\x1conear")
    tty.expect("│near$")
    sshd.start()
    tty.expect("^far away, and late +│near$")


@pytest.mark.long
def test_keys_for_a_tab_on_a_machine_that_is_away_arrive_though_the_tab_is_hidden(mux, sshd):
    sshd.far.shell("echo ready; cat", name="there")
    mux.new("cat", name="here")
    tty = mux.tty("attach", "--tabs", "box:there", "here")
    tty.expect("ready")
    tty.send("far away")
    tty.expect("^far away$")
    sshd.kill()
    tty.expect("trying again")
    tty.send(", and late\x1c\tnear")
    tty.expect("^near$")
    sshd.start()
    sshd.far.expect("there", "far away, and late")
    tty.send("\x1c\t again")
    tty.expect("^far away, and late again$")


@pytest.mark.long
def test_hosts_are_merged_and_events_resume_without_loss(mux, sshd):
    far = sshd.far
    (far.bin / "ccmux").unlink()
    mux.configure(f"hosts:\n  - name: box\n    ccmux: {CCMUX}\n  - gone\n")
    mux.new("cat", name="here")
    far.new("cat", name="there")
    listed = mux.run("ls", "--json")
    assert [(one["host"], one["name"]) for one in json.loads(listed.stdout)] == [(None, "here"), ("box", "there")]
    assert "gone is down" in listed.stderr
    rows = [line.split() for line in mux.run("ls").stdout.splitlines()]
    assert ([row[0] for row in rows[1:]], rows[3][2]) == (["here", "box:there", "gone:"], "down")

    for each, name in ((mux, "here"), (far, "there")):
        each.client.keys(name, f"needle {name}")
        each.expect(name, "needle")
    found = mux.run("search", "needle")
    assert (found.stdout, "gone was not" in found.stderr) == ("here: needle here\nbox:there: needle there\n", True)
    assert [one["host"] for one in mux.json("--host", "box", "search", "needle")] == ["box"]

    follower = mux.background("events", "--json")
    events = read_until(follower, lambda event: (event["type"], event["host"]) == ("snapshot", "box"))
    sshd.kill()
    events += read_until(follower, lambda event: (event["type"], event["host"]) == ("host_status", "box"))
    for name in ("one", "two", "three"):
        far.client.rename(far.client.ls()[0].uid, name)
    mux.client.rename("here", "undelayed")
    events += read_until(follower, lambda event: event.get("session") == "undelayed")
    sshd.start()
    events += read_until(follower, lambda event: event.get("session") == "three")
    from_box = [event for event in events if event["host"] == "box"]
    numbers = [event["seq"] for event in from_box if event["type"] != "host_status"]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert [event["up"] for event in from_box if event["type"] == "host_status"] == [False, True]


@pytest.mark.slow
def test_a_silent_host_is_waited_for_only_once(mux, sshd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sshd.config.write_text(f"Host silent\n Port {silent.getsockname()[1]}\n" + sshd.config.read_text())
        mux.configure("hosts: silent")
        assert "timed out" in mux.run("ls").stdout
        assert "no answer" in mux.run("ls").stdout


@pytest.mark.slow
def test_a_turn_on_another_machine_is_undone_and_the_hint_names_that_machine(mux, sshd):
    far = sshd.far
    calc = make_repository(far.folder) / "src/calc.py"
    Fake.start(far)
    far.client.send("a", "sh echo far >src/calc.py", wait=True)
    assert "+far" in mux.run("diff", "box:a", "--turn", "-1").stdout
    assert mux.run("--host", "box", "undo", "a").stdout.endswith("ccmux undo box:a --restore 1\n")
    assert (calc.read_text(), mux.json("turns", "box:a")[0]["undone"]) == ("original\n", True)


def test_bad_hosts_say_what_to_do(mux, sshd):
    assert "starts with -" in mux.refusal("--host=-oProxyCommand=touch ran", "ls")
    assert "starts with -" in mux.refusal("read", "--", "-oProxyCommand=x:name")
    assert "check that `ssh gone` works" in mux.refusal("--host", "gone", "ls")
    (sshd.far.bin / "ccmux").unlink()
    assert "install ccmux there, or give its path" in mux.refusal("--host", "box", "ls")


def test_the_manuals_example_runs(mux, sshd):
    (sshd.far.home / "code/api").mkdir(parents=True)
    (example,) = blocks("docs/remote.md", "sh")
    assert "echo $HOME" in run_block(mux, example)
    sshd.far.expect("api", f"{sshd.far.home}$")
