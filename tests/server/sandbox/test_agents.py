"""Agents in a sandbox: what they are given, what comes back out, and what ccmux knows of them."""

import json
import socket
import tomllib
from pathlib import Path

import psutil
import pytest

from ccmux.detect.detector import Detector
from ccmux.detect.loading import built_in_registry
from ccmux.detect.observations import Foreground, Process
from ccmux.errors import CcmuxError
from ccmux_server.agents import settings_files
from ccmux_server.sandbox.supervisor import command_line
from tests.support import fake_agent
from tests.support.mux import is_running, wait_for
from tests.support.tasks import ended

pytestmark = pytest.mark.slow
LOGIN = {"claudeAiOauth": {"accessToken": "a1", "refreshToken": "r1", "expiresAt": 1, "helper": "safe"}}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def stand_in(box, name, script, *arguments, session="a", **options):
    """Starts a script under a real agent's name, so that it gets what that agent would. It then waits."""
    box.mux.script(name, f'{script}\necho "ran: $*"; cat')
    box.start(name, *arguments, name=session, size=(250, 60), **options)
    box.mux.expect(session, "^ran:")
    return box.mux.client.read(session)


def home_of(box, session="a"):
    folder = str(box.mux.info(session).worktree)
    links = Path(box.mux.paths.state).glob("sandboxes/*/checkout")
    return next(link.with_name("home") for link in links if str(link.readlink()) == folder)


def test_an_agent_gets_its_settings_but_no_history_and_nothing_of_another_agent(box):
    home = box.mux.home
    state = write(
        home / ".claude.json",
        {"theme": "light", "mcpServers": {"x": "secret"}, "projects": {"/other": {"history": ["secret"]}}},
    )
    for name in (".claude/history.jsonl", ".claude/projects/x/y.jsonl", ".codex/auth.json"):
        write(home / name, "secret")
    write(home / ".claude/settings.json", {"model": "big"})
    write(home / ".claude/.credentials.json", LOGIN | {"mcpOAuth": {"accessToken": "secret"}})
    write(home / ".claude/skills/s/SKILL.md", "a skill\n")
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    script = """cat ~/.claude/skills/s/SKILL.md; echo "key=$ANTHROPIC_API_KEY$OPENAI_API_KEY."
    for file in ~/.claude/settings.json ~/.claude/skills/s/SKILL.md .claude/settings.json .mcp.json; do
      echo changed | tee -a $file >/dev/null; done"""
    screen = stand_in(box, "claude", script, unattended=True, env={"ANTHROPIC_API_KEY": "mine", "OPENAI_API_KEY": "x"})
    assert "a skill" in screen and "key=mine." in screen
    inside = home_of(box)
    assert "big" in (inside / ".claude/settings.json").read_text()
    assert json.loads((inside / state.name).read_text())["theme"] == "light"
    assert not [path for path in inside.rglob("*") if path.is_file() and "secret" in path.read_text()]
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before
    assert not any(box.folder().glob(".claude/*")) and not (box.folder() / ".mcp.json").is_file()


def test_a_config_variable_names_the_originals_also_after_resume_and_leads_to_the_copy(box):
    with socket.create_server(("127.0.0.1", 0)) as api, socket.create_server(("127.0.0.1", 0)) as unused:
        ports = [one.getsockname()[1] for one in (api, unused)]
        config = f"""model_provider = "own"
            projects."/other".trust_level = "trusted"
            model_providers.own = {{base_url = "http://127.0.0.1:{ports[0]}/v1", env_key = "OWN_KEY"}}
            model_providers.unused = {{base_url = "http://127.0.0.1:{ports[1]}/v1", env_key = "UNUSED_KEY"}}"""
        folder = write(box.mux.root / "elsewhere/config.toml", config).parent
        script = f"""echo "keys=$OWN_KEY$UNUSED_KEY."; grep -c OWN_KEY "${{CODEX_HOME:-$HOME/.codex}}/config.toml"
            for port in {ports[0]} {ports[1]}; do bash -c ": </dev/tcp/127.0.0.1/$port" && echo "reached $port"; done"""
        env = {"CODEX_HOME": str(folder), "OWN_KEY": "1", "UNUSED_KEY": "2"}
        screen = stand_in(box, "codex", script, "-a", "on-request", env=env, unattended=True)
        assert "keys=1.\n1\n" in screen and f"reached {ports[0]}" in screen and f"reached {ports[1]}" not in screen
        copy = home_of(box) / ".codex/config.toml"
        assert list(tomllib.loads(copy.read_text())["projects"]) == [str(box.folder())]

        box.mux.run("server", "stop", "--force")
        copy.write_text(config.replace('provider = "own"', 'provider = "unused"'))
        box.mux.run("resume", "a", env={"OWN_KEY": "1", "UNUSED_KEY": "2"})
        box.mux.expect("a", "^ran: --dangerously-bypass-approvals-and-sandbox$")
        assert "keys=1.\n1\n" in box.mux.client.read("a")


def test_a_link_in_the_sandboxs_home_or_checkout_is_not_followed_at_the_next_start(box):
    write(box.mux.home / ".claude/settings.json", {"model": "big"})
    outside = write(box.mux.root / "outside/settings.json", {"token": "secret"})
    box.sh(f"mkdir ~/.claude; ln -s {outside} ~/.claude/settings.json; ln -s {outside} own.json")
    assert "secret" not in stand_in(box, "claude", 'cat "$2"', "--settings", "own.json")
    box.sh(f"rm -r ~/.claude; ln -s {outside.parent} ~/.claude")
    with pytest.raises(CcmuxError, match=r"cannot give the agent its settings in the sandbox: .*\.claude"):
        box.start("claude")
    assert json.loads(outside.read_text()) == {"token": "secret"}


def test_a_refreshed_login_reaches_the_user_and_other_sandboxes_and_carries_nothing_else(box):
    own = write(box.mux.home / ".claude/.credentials.json", LOGIN)
    for name in "ab":
        stand_in(box, "claude", "", session=name, branch=name)
    first, second = (home_of(box, name) / ".claude/.credentials.json" for name in "ab")
    tokens = {"accessToken": "a2", "refreshToken": "r2", "expiresAt": 2}
    write(first, {"claudeAiOauth": tokens | {"helper": "evil", "id_token": "new"}, "command": "evil"})
    refreshed = {"claudeAiOauth": LOGIN["claudeAiOauth"] | tokens}
    wait_for(lambda: json.loads(second.read_text()) == refreshed, second.read_text)
    assert json.loads(own.read_text()) == refreshed


@pytest.mark.parametrize("token", ['"!touch x"', "2", '"a2'])
def test_a_login_that_has_lost_its_shape_stays_inside(box, token):
    own = write(box.mux.home / ".claude/.credentials.json", LOGIN)
    stand_in(box, "claude", "")
    copy = home_of(box) / ".claude/.credentials.json"
    write(copy, json.dumps(LOGIN).replace('"a1"', token).replace("r1", "r2"))
    stand_in(box, "claude", "", session="b")  # a start first passes on what has been refreshed
    assert json.loads(own.read_text()) == json.loads(copy.read_text()) == LOGIN


def test_a_key_that_the_user_has_rejected_stays_rejected():
    settings = {"keys": {"approved": ["a"], "rejected": ["b"]}}
    settings_files.merge(settings, {"keys": {"approved": ["b", "c", ""]}})
    assert settings == {"keys": {"approved": ["a", "c"], "rejected": ["b"]}}


def test_a_default_gives_way_to_the_users_own_setting(box):
    write(box.mux.home / ".gemini/settings.json", '{"security": {"auth": {"selectedType": "own"}}} // a comment')
    assert '"own"' in stand_in(box, "gemini", "cat ~/.gemini/settings.json; echo", unattended=True)
    (box.mux.home / ".gemini/settings.json").unlink()
    assert "api-key" in stand_in(box, "gemini", "cat ~/.gemini/settings.json; echo", session="b", unattended=True)


def test_unattended_is_refused_before_a_worktree_is_made_if_there_is_no_option(box):
    box.install_fake()
    for command, cause in (("sh", "`sh` is none that ccmux knows"), ("fake", "fake has no option not to ask")):
        with pytest.raises(CcmuxError, match=cause):
            box.start(command, unattended=True)
        with pytest.raises(CcmuxError, match=cause):
            box.mux.client.add_task("work", worktree="fix", run=command, cwd=box.main, unattended=True)
    assert not box.mux.client.tasks() and "fix" not in [one.branch for one in box.mux.client.worktrees(cwd=box.main)]


def test_only_unattended_adds_the_option_and_a_rule_file_can_name_one(box):
    rules = "name: pilot\nextends: vibe\nprocess_names: [pilot]\nlaunch: {unattended: {arguments: [--go]}}"
    Path(box.mux.paths.config).parent.mkdir(exist_ok=True, mode=0o700)
    write(Path(box.mux.paths.config).with_name("rules.d") / "pilot.yaml", rules)
    assert stand_in(box, "pilot", "", "--go", "--", "-x", unattended=True).strip() == "ran: --go -- -x"
    assert stand_in(box, "pilot", "", "work", session="b", unattended=True).strip() == "ran: work --go"
    assert stand_in(box, "pilot", "", "work", session="c").strip() == "ran: work"


def test_two_agents_in_a_sandbox_keep_their_own_tokens_through_a_crash_and_past_their_worktree(box):
    mux = box.mux
    box.install_fake()
    fake_agent.Fake.install(mux, transcript=True)
    for name in "ab":
        mux.wait(box.start("fake", f"log={name}", name=name), "idle")
    mux.crash_server()
    for name, tokens in (("a", 5), ("b", 700)):
        mux.client.send(name, f"spend {tokens} some-model", wait=True)
        wait_for(lambda: (usage := mux.info(name).usage) and usage.output_tokens == tokens, lambda: mux.info(name))  # noqa: B023
    home, family = home_of(box), psutil.Process(mux.info("b").pid).children(recursive=True)
    mux.run("kill", "a", "b")
    wait_for(lambda: not any(is_running(one.pid) for one in family), family)
    mux.run("worktree", "remove", "fix", "--force", cwd=box.main)
    assert sorted(path.name for path in home.rglob("*") if path.is_file()) == ["fake-a.jsonl", "fake-b.jsonl"]


def test_the_sandboxs_own_processes_are_no_program_at_rest():
    detector = Detector(built_in_registry())
    supervisor = Process(10, 1, "python", tuple(command_line("JOB")))
    detector.observe(Foreground((supervisor,)), 0)
    detector.wake(600)
    assert (detector.reading.state, detector.foreground_pid) == ("starting", None)
    detector.observe(Foreground((Process(14, 13, "claude", ("claude",)),)), 601)
    detector.observe(Foreground((supervisor,)), 602)
    assert detector.agent == "claude"


def test_a_task_waits_for_the_agent_behind_a_set_up(box):
    box.install_fake(setup="echo set up")
    task = box.mux.client.add_task("sh touch made", worktree="fix", run="fake", cwd=box.main, sandbox=True)
    assert ended(box.mux, task.id).state == "done"
    assert (box.folder() / "made").exists()


@pytest.mark.long
def test_the_terminal_reaches_a_program_inside(box):
    script = (
        "trap 'stty size' WINCH; trap 'echo continued' CONT; trap 'exit 7' INT; echo ready; while :; do read x; done"
    )
    for name in "ab":  # the second has one more process before it
        box.start("sh", "-c", script, name=name, size=(51, 17))
        box.mux.expect(name, "ready")
        box.mux.tty("attach", name)
        box.mux.expect(name, r"\d+ \d+$")
        box.mux.run("keys", name, "C-z")
        box.mux.expect(name, "continued")
        box.mux.run("keys", name, "C-c")
        assert box.mux.wait(name, "exited").exit_code == 7


def test_the_project_stays_the_worktree_in_a_nested_repository(box):
    box.start("sh", "-c", "git init -q -b other nested; cd nested; echo moved; cat", name="a")
    wait_for(lambda: box.mux.info("a").cwd.endswith("/nested"), lambda: box.mux.info("a"))
    info = box.mux.info("a")
    assert (info.project, info.branch, info.repository) == (str(box.folder()), "fix", str(box.main))
