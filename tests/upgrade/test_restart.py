"""Sessions of the first release go through an upgrade, a restart and a crash of the server.

The tests share one set of sessions. Each reads what was noted at each stage, or changes a session of its own.
"""

import json
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.mux import is_running, wait_for
from tests.support.transcripts import MODEL
from tests.upgrade.installs import SCRIPTS, Install
from tests.upgrade.user import CONFIG, FORMS, TOOL_RULES, like, user_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

RELEASED_EVENTS = {
    *("session_started", "session_renamed", "session_updated", "session_exited", "session_removed"),
    *("state_changed", "info_changed", "project_changed", "alert"),
}

each_stage = pytest.mark.parametrize("stage", ["upgraded", "restarted", "crashed"])


@pytest.fixture(scope="module")
def user(release, working_tree):
    """`seen` has what the command line showed at each stage, and `old` is an install that was not upgraded."""
    with user_of(release) as user:
        user.old = Install(user.mux, "old", release)
        user.start_sessions()
        user.seen = {"before": user.look()}
        user.evidence = user.installed.json("explain", "long")["evidence"]
        user.follower = user.mux.tty("events", "--json", "--since", "0", program=str(user.old.ccmux))
        user.installed.replace_with(working_tree)
        user.seen["upgraded"] = user.look()
        # Finding no server, the old client would start one from its own install.
        user.follower.process.send_signal(signal.SIGSTOP)
        user.installed.run("server", "restart")
        user.seen["restarted"] = user.look()
        user.kill_server()
        user.seen["crashed"] = user.look()
        user.follower.process.send_signal(signal.SIGCONT)
        yield user


def test_the_old_keeper_serves_each_new_server(user):
    before, upgraded, restarted, crashed = (seen["server"] for seen in user.seen.values())
    assert before["pid"] == upgraded["pid"]
    assert len({before["pid"], restarted["pid"], crashed["pid"]}) == 3
    assert before["keeper_pid"] == restarted["keeper_pid"] == crashed["keeper_pid"]
    assert is_running(before["keeper_pid"])
    assert psutil.Process(crashed["pid"]).cmdline()[0].startswith(str(user.installed.ccmux.parent))
    assert restarted["problems"] == crashed["problems"] == []


@each_stage
@pytest.mark.parametrize("part", ["sessions", "screens", "histories", "usage", "diff"])
def test_the_command_line_shows_what_it_did_before(user, stage, part):
    before = user.seen["before"][part]
    assert like(user.seen[stage][part], before) == before


@each_stage
def test_the_events_are_whole_and_later_ones_only_fill_in_new_fields(user, stage):
    before, now = user.seen["before"]["events"], user.seen[stage]["events"]
    assert like(now[: len(before)], before) == before
    for event in now[len(before) :]:
        session = user.seen["before"]["sessions"][event["session"]]
        assert event["type"] in ("state_changed", "info_changed", "session_updated", "attention_changed")
        assert {key: value for key, value in event.items() if key in session}.items() <= session.items()


def test_the_sessions_cover_a_dialog_an_exit_a_worktree_a_history_and_usage(user):
    seen = user.seen["crashed"]
    sessions = seen["sessions"]
    assert sessions["asking"]["confirmation"]["subject"] == "make"
    assert (sessions["ended"]["exit_code"], seen["histories"]["ended"].strip()) == (4, "last words")
    assert (sessions["branch"]["branch"], "+edited" in seen["diff"]) == ("topic", True)
    assert list(map(int, seen["histories"]["long"].split()[:-1])) == [*range(1, 5001), *range(1, 101)]
    assert seen["usage"]["models", "my-model"][1] == 2
    assert [sessions[name]["agent"] for name in ("ready", "tool", "forced")] == ["fake", "büilder", "büilder"]


def test_a_dialog_is_approved_by_its_old_id(user):
    user.installed.json("approve", "asking", "--id", user.seen["before"]["sessions"]["asking"]["confirmation"]["id"])
    user.installed.wait("asking", "idle")
    assert "No, Yes" in user.installed.run("read", "asking")


def test_what_a_program_said_of_itself_still_decides_its_state(user):
    evidence = user.installed.json("explain", "long")["evidence"]
    assert ("status", "awaiting_confirmation") in [(one["source"], one["state"]) for one in evidence]
    assert like(evidence[0], user.evidence[0]) == user.evidence[0]


def test_an_old_agent_takes_a_prompt(user):
    assert "got 11: still there" in user.installed.run("send", "ready", "still there", "--wait")
    assert user.installed.sessions()["ready"]["pid"] == user.seen["before"]["sessions"]["ready"]["pid"]


def test_the_old_keeper_starts_a_session_and_reports_its_exit(user):
    user.new("later", "sh", "-c", "exit 7")
    user.until("later", state="exited", exit_code=7)


def test_a_simple_rule_file_still_detects(user):
    user.installed.run("keys", "tool", "Enter", "⏳ linking", "Enter")
    user.until("tool", state="active", description="linking", confidence=0.7)


def test_an_old_analyzer_plug_in_still_detects(user):
    user.installed.run("keys", "plugin", "Enter")
    user.until("plugin", agent="deploy", state="active", description="shipping", confidence=0.8)


def test_the_hook_that_the_old_server_wrote_reaches_the_new_one(user):
    user.claude_answers("second", MODEL, conversation="cleared")
    user.until("claude", session_id="cleared", cost=2 + 3)


def test_an_old_subscriber_gets_each_event_once(user):
    user.new("marker", "true")
    user.installed.run("kill", "marker")
    logged = user.installed.events()
    assert [event["seq"] for event in logged] == list(range(1, len(logged) + 1))
    logged = [event for event in logged if event["type"] in RELEASED_EVENTS]  # it skips the others
    user.follower.until(lambda: user.follower.output.count(b"\n") >= len(logged), "the newest event")
    followed = list(map(json.loads, user.follower.output.splitlines()[: len(logged)]))
    assert like(logged, followed) == followed


def test_the_config_still_applies_and_no_file_of_the_user_is_changed(user):
    user.new("alerting", "fake", "log=alerting", "trust")
    wait_for(lambda: "alerting" in (user.mux.home / "alerts").read_text(), "the on_event command")
    assert json.loads((user.mux.home / "état.json").read_text())
    assert {path: path.read_bytes() for path in user.files} == user.files


def test_a_config_is_read_in_each_form_that_the_release_read(user):
    try:
        for price, form in enumerate(FORMS.values(), 10):
            user.config.write_bytes(form(CONFIG.replace("input: 2", f"input: {price}")))
            wait_for(lambda price=price: user.usage()["models", "my-model"][1] == price, f"the price {price}")
    finally:
        user.config.write_bytes(user.files[user.config])
    assert user.usage()["models", "my-model"][1] == 2


def test_rule_files_are_read_in_each_form_that_the_release_read(user, release, tmp_path):
    for name, form in FORMS.items():
        (tmp_path / f"{name}.yaml").write_bytes(form(TOOL_RULES))
    files = [*tmp_path.iterdir(), *(release.folder / "ccmux/patterns").iterdir()]
    for ccmux in (user.old, user.installed):
        assert ccmux.run("rules", "check", *files).count("büilder") == len(FORMS)


@pytest.mark.long
def test_the_old_command_line_works_against_the_new_server(user):
    old = user.old
    old.run("new", "-d", "-n", "by-old", "--worktree", "by-old", "fake", cwd=user.repository)
    old.wait("by-old", "idle")
    assert "got 5: hello" in old.run("send", "by-old", "hello", "--wait")
    assert "got 5: hello" in old.run("read", "by-old", "--history")
    old.call(old.ccmux, "send", "by-old", "run make", "--wait", code=3)
    listed = old.sessions()["by-old"]
    assert "by-old" in old.run("ls")
    assert old.json("explain", "by-old")["evidence"][0]["state"] == "awaiting_confirmation"
    assert "awaiting_confirmation" in old.run("status", "--json")
    old.run("approve", "by-old", "--id", listed["confirmation"]["id"])
    assert "Yes" in old.run("result", "by-old")
    Path(listed["worktree"], "src/calc.py").write_text("by the old client\n")
    assert "+by the old client" in old.run("diff", "by-old")
    assert "my-model" in old.run("usage")
    assert old.json("server", "status")["pid"] == user.seen["crashed"]["server"]["pid"]
    old.call(old.ccmux, "kill", "by-old")
    assert "session_removed" in [event["type"] for event in old.events() if event.get("uid") == listed["uid"]]


@pytest.mark.parametrize("client", ["old", "installed"])
def test_a_client_attaches_types_and_detaches_with_the_configured_prefix(user, client):
    terminal = user.mux.tty("attach", "branch", program=str(getattr(user, client).ccmux))
    terminal.until(lambda: terminal.settings() != terminal.first_settings and terminal.output, "raw mode")
    terminal.send(f"from {client}\r")
    terminal.expect(f"from {client}\nfrom {client}")
    terminal.send("\x01d")
    assert terminal.wait() == 0


def test_the_old_dashboard_lists_the_sessions(user):
    terminal = user.mux.tty(program=str(user.old.ccmux), size=(160, 50))
    for name in ("asking", "ended", "branch"):
        terminal.expect(name)
    terminal.send("q")
    assert terminal.wait() == 0


@pytest.mark.parametrize("client", ["old", pytest.param("installed", marks=pytest.mark.long)])
@pytest.mark.long
def test_a_script_for_the_old_python_api_runs(user, client):
    assert getattr(user, client).run_python(SCRIPTS / "use_api.py", client) == "done\n"


def test_every_public_python_name_and_parameter_is_still_there(user):
    old, new = (set(one.run_python(SCRIPTS / "list_api.py").splitlines()) for one in (user.old, user.installed))
    assert "ccmux_client.AsyncClient.send takes wait" in old
    assert sorted(old - new) == []
