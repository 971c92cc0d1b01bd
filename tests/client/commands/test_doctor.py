"""`ccmux doctor`. The agents on its PATH are scripts that print a version."""

import os
import signal
from pathlib import Path

import pytest

from ccmux_client.commands.doctor_forges import check_forges
from tests.support.mux import wait_for
from tests.support.puppet import share
from tests.support.repository import git
from tests.support.sshd import Sshd


def findings(mux, code, **options):
    """Each topic's levels and texts."""
    found = {}
    for line in mux.run("doctor", code=code, **options).stdout.splitlines():
        level, topic, text = (part.strip() for part in (line[:7], *line[7:].split("  ", 1)))
        found[topic] = f"{found.get(topic, '')}{level}: {text}\n"
    return found


@pytest.mark.long
def test_a_new_installation_has_no_fault_and_nothing_is_started_or_made(mux):
    found = findings(mux, None)
    found.pop("logout")  # this machine's own setting
    assert not any("fault" in text.partition(":")[0] for text in found.values()), found
    assert {"socket", "server", "engine", "config", "rules", "shared status"} <= found.keys()
    assert "is on PATH; install one" in found["agents"]
    assert mux.processes() == []
    assert not Path(mux.env["CCMUX_HOME"]).exists()


def test_each_fault_is_named_with_its_fix(mux):
    mux.paths.check_run_folder(create=True)
    os.chmod(mux.paths.run, 0o755)
    mux.configure("prefix: C-Nonsense\nstatus_file: /dev/null/status.json\non_event: [{command: [no-such-program]}]")
    Path(mux.paths.rules[-1]).mkdir()
    Path(mux.paths.rules[-1], "mine.yaml").write_text("name: mine\nidle_regexp: x\n")
    share(mux, {"state": "active", "project": "/p", "at": "2025-10-27T07:41:32"})
    mux.script("claude", "echo '99.0.1 (Claude Code)'")
    found = findings(mux, 1, env={"CCMUX_ENGINE": "other"})
    assert found["socket"] == f"fault: {mux.paths.run} is open to other users; run: chmod 700 {mux.paths.run}\n"
    assert "set CCMUX_ENGINE to" in found["engine"]
    assert all(part in found["config"] for part in ("one such as C-a", "'no-such-program'", "set status_file"))
    assert "did you mean idle_regex?" in found["rules"]
    assert "add Z or an offset" in found["shared status"]
    assert found["claude"].startswith("note: 99.0.1 is newer than any tested")


@pytest.mark.slow
def test_a_running_server_and_keeper_are_checked_and_a_missing_server_is_not_started(mux):
    mux.new("cat")
    mux.configure("histroy: 5")
    mux.script("claude", "echo 'cannot find module' >&2; exit 1")
    health = wait_for(lambda: (health := mux.health()).problems and health)
    found = findings(mux, 1)
    assert found["server"].startswith(f"ok: ccmux {health.version}, pid {health.pid}")
    assert found["keeper"].startswith(f"ok: pid {health.keeper_pid}")
    assert sum("did you mean history?" in text for text in found.values()) == 1
    assert "fails (cannot find module)" in found["claude"]
    os.kill(health.keeper_pid, signal.SIGSTOP)
    mux.crash_server()
    before = mux.processes()
    assert "the keeper holds sessions, but no server runs" in findings(mux, 1)["server"]
    assert mux.processes() == before


def test_each_configured_host_is_tried(mux):
    sshd = Sshd(mux)
    try:
        sshd.start()
        mux.configure("hosts: [box, gone, {name: bare, address: box, ccmux: /no/ccmux}]")
        found = findings(mux, 1)
    finally:
        sshd.close()
    assert found["host box"].startswith("ok: ccmux ")
    assert "check that `ssh gone` works" in found["host gone"]
    assert "install ccmux there" in found["host bare"]


def test_only_a_forge_whose_tool_is_missing_is_named(mux, monkeypatch):
    git(mux.folder, "init")
    urls = "git@github.com:a/b", "https://me:secret@git.example:8443/a/b", "ssh://git@gitlab.com:22/a/b", "/srv/b.git"
    for number, url in enumerate(urls):
        git(mux.folder, "remote", "add", f"r{number}", url)
    mux.script("glab", "exit 1")
    monkeypatch.chdir(mux.folder)
    for name in ("PATH", "HOME"):
        monkeypatch.setenv(name, mux.env[name])
    found = [finding.text.partition(",")[0] for finding in check_forges({"git.example:8443": "gitea"})]
    assert found == ["pull requests on github.com need `gh`", "pull requests on git.example need `tea`"]
