"""Project status: the shared file, `project_changed`, `status.json` and `ccmux status`."""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from ccmux.events import ProjectChanged, StateChanged
from tests.support.mux import CCMUX, is_running, wait_for
from tests.support.puppet import Puppet, share
from tests.support.repository import git, make_repository


def published(mux, path=None):
    path = Path(path or mux.paths.status)
    return json.loads(path.read_text())["projects"] if path.exists() else {}


def becomes(mux, project, **fields):
    def look():
        status = published(mux).get(str(project), {})
        return status and fields.items() <= status.items() and status

    return wait_for(look, lambda: f"{fields} in {published(mux)}")


@pytest.mark.slow
def test_a_project_has_the_status_of_its_most_urgent_session(mux):
    app = make_repository(mux.home / "code/app")
    git(app, "worktree", "add", "-q", tree := mux.home / "code/app-fix")
    watcher = mux.watch()
    one, two, three = (Puppet(mux, name, cwd=cwd) for name, cwd in (("one", app), ("two", app / "src"), ("3", tree)))
    one.says("working", "reading")
    two.says("blocked", "Bash: make")
    three.says("idle")
    status = becomes(mux, app, needs_input=True)
    assert datetime.fromisoformat(status.pop("at")).timestamp() == pytest.approx(two.info.state_since, abs=0.001)
    assert status == {
        "tool": "puppet",
        "state": "idle",
        "description": "Bash: make",
        "confidence": 0.99,
        "source": "status",
        "pane_id": "two",
        "project": str(app),
        "ttl_ms": 0,
        "needs_input": True,
        "detail": "awaiting_confirmation",
    }
    becomes(mux, tree, detail="idle")
    watcher.next(ProjectChanged, project=str(app), where=lambda event: event.status.needs_input)
    assert mux.json("status") == {"version": 1, "pid": mux.health().pid, "projects": published(mux)}
    assert mux.run("status").stdout.splitlines() == [
        "~/code",
        "├─ app      ◆ awaiting_confirmation  two (puppet)  Bash: make",
        "└─ app-fix  ○ idle                   3 (puppet)",
    ]
    assert mux.run("status", ".", cwd=app / "src").stdout == "◆ awaiting_confirmation Bash: make\n"
    assert mux.run("status", "--format", "{name}={state}").stdout == "app=idle\napp-fix=idle\n"
    assert mux.run("status", mux.home).stdout == ""

    mux.client.rename("two", "deux")
    becomes(mux, app, pane_id="deux")
    mux.client.kill("deux")
    becomes(mux, app, pane_id="one", state="active")
    three.exits(0)
    becomes(mux, tree, state="unknown", detail="exited", ttl_ms=5000)
    mux.run("server", "stop", "--force")
    assert published(mux) == {}


@pytest.mark.long
def test_a_shared_entry_wins_until_its_ttl_ends_and_counts_alone_where_it_names_no_session(mux):
    puppet = Puppet(mux, "api")
    puppet.says("idle")
    watcher = mux.watch()
    share(
        mux,
        {"pane_id": "api", "state": "error", "description": "tests failed", "project": "/elsewhere"},
        {"pane_id": "%3", "state": "active", "tool": "other", "project": "/nowhere/myapp"},
    )
    watcher.next(StateChanged, state="error", description="tests failed", source="file", confidence=0.99)
    becomes(mux, mux.folder, state="error", source="file")
    becomes(mux, "/nowhere/myapp", state="active", tool="other", pane_id="%3", ttl_ms=0)
    assert "/elsewhere" not in published(mux)

    path = share(mux, {"pane_id": puppet.uid, "state": "installing", "ttl_ms": 2000})
    watcher.next(ProjectChanged, project="/nowhere/myapp", status=None)
    becomes(mux, mux.folder, state="installing", ttl_ms=2000)
    path.write_text('{"tools": [{"pane_id": "api", "state": "err')
    lapsed = watcher.next(StateChanged, state="idle", source="status")
    assert lapsed.previous == "installing"
    wait_for(lambda: any("line 1: not JSON" in line for line in mux.health().problems))

    share(mux, {"pane_id": "api", "state": "active"})
    mux.wait("api", "active")
    assert mux.health().problems == ()
    os.kill(pid := mux.health().pid, signal.SIGSTOP)
    path.unlink()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_running(pid))
    mux.wait("api", "idle")


@pytest.mark.slow
def test_with_no_server_only_the_shared_file_counts(mux):
    assert mux.run("status", ".").stdout == ""
    assert mux.json("status", ".") is None
    Puppet(mux, "api").says("working")
    becomes(mux, mux.folder, state="active")
    mux.crash_everything()
    assert (done := mux.run("status", ".")).stdout + done.stderr == ""
    share(
        mux,
        {"project": mux.folder, "state": "Tool-Use", "description": "\x1b]0;x\x07 {name} $(id)"},
        {"project": "/expired", "state": "active", "ttl_ms": 2000, "at": "2025-10-27T07:41:32Z"},
        {"project": "/broken", "state": "busyish"},
    )
    assert (done := mux.run("status", ".")).stdout + done.stderr == "● tool_use ]0;x  {name} $(id)\n"
    done = mux.run("status", "--json")
    assert (json.loads(done.stdout)["pid"], list(json.loads(done.stdout)["projects"])) == (None, [str(mux.folder)])
    assert "tools[2]: state: unknown value" in done.stderr
    assert mux.processes() == []
    gone = ["sh", "-c", "mkdir gone; cd gone; rm -r ../gone; ccmux status ."]
    assert subprocess.check_output(gone, stderr=subprocess.STDOUT) == b""


def test_a_prompt_loads_nothing_heavy(mux):
    share(mux, {"project": mux.folder, "state": "idle"})
    done = subprocess.run([sys.executable, "-X", "importtime", CCMUX, "status", "."], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "○ idle\n"
    assert "click" in loaded
    assert not loaded & {"trio", "pyte", "textual", "psutil", "regex", "yaml", "subprocess"}


@pytest.mark.long
def test_the_file_moves_with_the_config_and_is_written_only_for_a_change(mux):
    puppet = Puppet(mux, "api")
    puppet.says("working", "first")
    becomes(mux, mux.folder, description="first")
    watcher = mux.watch()
    mux.run("server", "restart")
    wait_for(lambda: json.loads(Path(mux.paths.status).read_text())["pid"] == mux.health().pid)
    puppet.prints("output that changes no status")
    mux.expect("api", "no status")
    (mux.home / "taken").write_text("")
    mux.configure("status_file: ~/taken/status.json")
    wait_for(lambda: any("cannot write" in line for line in mux.health().problems))
    assert published(mux) == {}
    mux.configure("status_file: ~/.cache/tmuxplexer/status.json")
    moved = mux.home / ".cache/tmuxplexer/status.json"
    wait_for(lambda: published(mux, moved) and not mux.health().problems)
    written = moved.stat().st_mtime_ns
    Puppet(mux, "calmer").says("idle")
    mux.client.kill("calmer")
    assert mux.json("status")["projects"] == published(mux, moved)
    assert moved.stat().st_mtime_ns == written
    assert not any(isinstance(event, ProjectChanged) for event in watcher.events)
    moved.unlink()
    wait_for(lambda: published(mux, moved))


@pytest.mark.parametrize("text", ["{stat}", "{}", "{state.upper}", "{state", "{state:d}", "{state:99999999999}"])
def test_a_bad_format_is_refused(mux, text):
    assert "--format" in mux.refusal("status", "--format", text, code=2)


@pytest.mark.long
def test_a_status_line_has_its_ttl_renewed_and_an_exited_session_fades(mux):
    puppet = Puppet(mux, "job", agent=None)
    watcher = mux.watch()
    times = set()

    def renewed():
        puppet.prints("🤖 CLAUDE_STATUS: active | building\\r\\n")
        times.add(becomes(mux, mux.folder, source="status", ttl_ms=2000)["at"])
        return len(times) == 3

    wait_for(renewed)
    watcher.next(ProjectChanged, where=lambda event: event.status.source == "decay")
    assert sum(isinstance(event, ProjectChanged) and event.status.source == "status" for event in watcher.events) == 1
    puppet.exits(1)
    gone = watcher.next(ProjectChanged, status=None)
    assert gone.at >= puppet.info.state_since + 5


@pytest.mark.slow
@pytest.mark.long
def test_twenty_busy_sessions_cause_ten_writes_a_second_at_most_and_each_is_whole(mux):
    script = 'n=0; while :; do n=$((n+1)); echo "🤖 CLAUDE_STATUS: active | step $n"; sleep 0.1; done'
    for number in range(20):
        (mux.folder / str(number)).mkdir()
        mux.shell(script, cwd=mux.folder / str(number))
    wait_for(lambda: len(published(mux)) == 20)
    writes, deadline = set(), time.monotonic() + 60
    while len(writes) < 30:
        assert time.monotonic() < deadline
        with open(mux.paths.status, "rb") as file:
            assert len(json.load(file)["projects"]) == 20
            writes.add(os.fstat(file.fileno()).st_mtime)
    times = sorted(writes)
    assert min(later - earlier for earlier, later in zip(times, times[10:], strict=False)) > 1


@pytest.mark.long
def test_a_stuck_server_hangs_neither_a_prompt_nor_the_doctor(mux):
    os.kill(mux.health().pid, signal.SIGSTOP)
    doctor = mux.background("doctor")
    assert "run `ccmux doctor`" in mux.refusal("status", ".", code=124)
    assert b"does not answer" in doctor.stdout.read()
