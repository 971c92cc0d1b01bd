"""`ccmux mcp`, spoken to in plain JSON-RPC."""

import contextlib
import importlib.util
import itertools
import json
import subprocess
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, git, make_repository
from tests.support.stored import claude_conversation, install_fake_claude
from tests.support.tasks import reaches
from tests.support.tty import PATIENCE


class Caller:
    def __init__(self, mux, **env):
        if importlib.util.find_spec("mcp") is None:
            needs.missing("the `mcp` extra is not installed")
        Fake.install(mux)
        self.process = mux.background("mcp", stdin=subprocess.PIPE, env=mux.env | env, text=True, bufsize=1)
        self._ids = itertools.count()
        me = {"name": "test", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me)
        self.write(method="notifications/initialized")

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin)

    def request(self, method, **params):
        self.write(id=next(self._ids), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def tools(self):
        return {tool["name"] for tool in self.request("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        result = self.request("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        with contextlib.suppress(ValueError):
            return json.loads(result["content"][0]["text"])
        return result["content"][0]["text"]

    def refusal(self, tool, /, **arguments):
        result = self.request("tools/call", name=tool, arguments=arguments)
        assert result["isError"], result
        return result["content"][0]["text"]


@pytest.mark.slow
def test_by_default_a_caller_drives_only_its_own_agents_and_answers_nothing(mux):
    users = Fake.start(mux, name="users")
    caller = Caller(mux)
    assert len(caller.tools()) == 23
    assert "any_command" in caller.refusal("start_agent", agent="sh")
    assert "answer_confirmations" in caller.refusal("start_agent", agent="fake", args=["--yes-always"])
    assert "any_command" in caller.refusal("add_task", prompt="hello", worktree="fix", agent="fake", pr=True)
    assert "model" in caller.refusal("start_agent", agent="fake", model="--yes-always")
    for tool in ("send_prompt", "wait_for_answer", "read_screen", "interrupt_agent", "stop_agent"):
        assert "all_sessions" in caller.refusal(tool, session="users", prompt="hello")

    assert caller.call("start_agent", agent="fake", name="fake")["name"] == "fake"
    own = Fake(mux, "fake")
    assert [one["name"] for one in caller.call("list_sessions")["sessions"]] == ["fake"]
    assert caller.call("send_prompt", session="fake", prompt="hold go", wait=False) == {"status": "working"}
    assert caller.call("send_prompt", session="fake", prompt="more", timeout_seconds=0.1) == {"status": "not_sent"}
    assert caller.call("wait_for_answer", session="fake", timeout_seconds=0.1) == {"status": "working"}
    own.let("go")
    assert caller.call("wait_for_answer", session="fake")["answer"] == "got 7: hold go"
    assert "| hold go" in caller.call("read_screen", session="fake")

    assert "any_command" in caller.refusal("send_prompt", session="fake", prompt="\n\x01/permissions")
    asking = caller.call("send_prompt", session="fake", prompt="run make")
    assert (asking["status"], asking["confirmation"]["subject"]) == ("needs_confirmation", "make")
    assert caller.call("send_prompt", session="fake", prompt="Yes")["status"] == "not_sent"
    assert "answer_confirmations" in caller.refusal("interrupt_agent", session="fake")
    caller.refusal("answer_confirmation", session="fake", id=asking["confirmation"]["id"], choice="approve")
    caller.refusal("press_keys", session="fake", keys=["Enter"])
    assert (own.log, users.keys) == (["hold go", "run make"], b"")

    # A name is no licence: another session may take it.
    caller.call("stop_agent", session="fake")
    mux.client.rename("users", "fake")
    assert "all_sessions" in caller.refusal("read_screen", session="fake")
    caller.process.stdin.close()
    assert caller.process.wait(PATIENCE) == 0


@pytest.mark.slow
def test_each_setting_allows_only_its_own_part(mux):
    mux.configure("mcp: {all_sessions: true, answer_confirmations: true}")
    users = Fake.start(mux)
    mux.new("sh", name="shell")
    caller = Caller(mux, CCMUX_SESSION=mux.info(mux.new("cat", name="itself")).uid)
    mux.wait("a", "idle")
    asked = caller.call("send_prompt", session="a", prompt="run make")["confirmation"]
    request = caller.call("read_request", session="a")
    assert (request["id"], request["complete"]) == (asked["id"], False) and asked["subject"] in request["text"]
    answered = caller.call("answer_confirmation", session="a", id=asked["id"], choice="approve")
    assert answered == {"picked": "Yes", "complete": False}
    assert users.log == ["run make", "Run make? Yes"]
    assert "any_command" in caller.refusal("send_prompt", session="shell", prompt="touch file")
    assert "any_command" in caller.refusal("press_keys", session="shell", keys=["touch file", "Enter"])
    assert "any_command" in caller.refusal("fork_agent", session="shell", branch="copy")
    assert "running in" in caller.refusal("stop_agent", session="itself")

    mux.configure("mcp: {any_command: true}")
    assert "any_command" in caller.refusal("start_agent", agent="sh")
    caller = Caller(mux)
    caller.call("start_agent", agent="sh", args=["-i"], name="own")
    assert caller.call("send_prompt", session="own", prompt="echo hello")["answer"] == "hello"


@pytest.mark.slow
def test_a_caller_queues_tasks_for_its_own_agents_but_gives_no_check_and_merges_nothing(mux):
    users = Fake.start(mux, name="users")
    theirs = mux.client.add_task("hold go", to="users").id
    caller = Caller(mux)
    caller.call("start_agent", agent="fake", name="own")
    assert "all_sessions" in caller.refusal("add_task", prompt="hello", session="users")
    for tool in ("wait_for_task", "cancel_task"):
        assert "all_sessions" in caller.refusal(tool, id=theirs)
    for more in ({"check": "true"}, {"merge": True}, {"unattended": True}, {"prompt": "/permissions"}, {"agent": "sh"}):
        assert "ccmux's config.yaml" in caller.refusal("add_task", **{"prompt": "hello", "worktree": "w"} | more)

    id = caller.call("add_task", prompt="hello", session="own")["id"]
    assert caller.call("wait_for_task", id=id)["answer"] == "got 5: hello"
    assert [task["id"] for task in caller.call("list_tasks")["tasks"]] == [id]
    assert [(task["id"], task["cost"]) for task in caller.call("report_tasks")["tasks"]] == [(id, None)]
    asking = caller.call("add_task", prompt="run make", session="own")["id"]
    reaches(mux, asking, "needs_input")
    assert caller.call("wait_for_task", id=asking, timeout_seconds=0.1)["reason"] == "session own asks: make"
    assert "answer_confirmations" in caller.refusal("cancel_task", id=asking)
    assert users.log == ["hold go"]


@pytest.mark.slow
def test_only_a_caller_that_may_run_commands_accepts_a_task_and_it_merges_only_the_tree_that_it_saw(mux):
    repository = make_repository(mux.folder)
    (repository / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
    assert "accept_task" not in Caller(mux).tools()
    mux.configure("mcp: {any_command: true}\n")
    caller = Caller(mux)
    theirs = mux.client.add_task("Which", worktree="users", run="fake", cwd=repository, merge=True).id
    assert "all_sessions" in caller.refusal("accept_task", id=theirs)
    id = caller.call("add_task", prompt="Which", worktree="own", agent="fake", merge=True)["id"]
    reaches(mux, id, "needs_input")
    waiting = caller.call("wait_for_task", id=id, timeout_seconds=0.1)
    assert (waiting["can_accept"], waiting["answer"]) == (True, "got 5: Which")
    caller.call("accept_task", id=id)
    assert caller.call("wait_for_task", id=id)["state"] == "done"

    commit(worktree := Path(mux.info("own").worktree), "notes", "seen\n")
    tree = caller.call("show_changes", session="own")["tree"]
    commit(worktree, "notes", "not seen\n")
    assert "call show_changes again" in caller.refusal("merge_worktree", session="own", tree=tree)
    assert not (repository / "notes").exists()


@pytest.mark.slow
def test_a_caller_reviews_its_own_worktrees_and_merges_only_if_the_user_allows_it(mux):
    repository = make_repository(mux.folder)
    mux.new("cat", worktree="users")
    caller = Caller(mux)
    caller.call("start_agent", agent="fake", worktree="own")
    commit(Path(mux.info("own").worktree), "src/calc.py", "mine\n")
    assert [(one["branch"], one["ahead"]) for one in caller.call("list_worktrees")["worktrees"]] == [("own", 1)]
    assert "+mine" in caller.call("show_changes", session="own")["patch"]
    assert "all_sessions" in caller.refusal("show_changes", session="users")
    assert "merge_worktree" not in caller.tools()
    assert "all_sessions" in caller.refusal("fork_agent", session="users", branch="copy")
    assert "any_command" in caller.refusal("fork_agent", session="own", branch="copy", agent="sh")
    assert caller.call("fork_agent", session="own", branch="copy")["name"] == "copy"
    assert caller.call("show_changes", session="copy", against="own")["files"] == []
    assert "all_sessions" in caller.refusal("show_changes", session="copy", against="users")

    tree = caller.call("show_review", session="own")["tree"]
    assert caller.call("read_reviewed_file", session="own", tree=tree, path="src/calc.py") == {"text": "mine\n"}
    assert caller.call("add_comment", session="own", path="src/calc.py", line=1, text="No.", tree=tree)["id"] == "1"
    mux.client.add_comment("own", "src/calc.py", 1, "The user's.")
    assert "any_command" in caller.refusal("remove_comments", session="own", ids=["1", "2"])
    caller.call("remove_comments", session="own", ids=["1"])
    assert "all_sessions" in caller.refusal("send_comments", session="users")
    (repository / ".git/info/exclude").write_text("fake.*\n")
    mux.wait("own", "idle")
    assert [one["id"] for one in caller.call("send_comments", session="own")["comments"]] == ["2"]
    assert caller.call("list_comments", session="own")["comments"][0]["sent_at"]
    wait_for(lambda: not mux.info("own").queued)
    mux.client.result("own")

    mux.configure("mcp: {any_command: true, all_sessions: true}\n")
    caller = Caller(mux)
    mux.wait("own", "idle")
    commit(repository, "src/calc.py", "theirs\n")
    assert caller.call("merge_worktree", session="own")["prompt"].startswith("Rebase this branch on main")
    git(repository, "reset", "--hard", "HEAD~")
    assert caller.call("merge_worktree", session="own")["status"] == "merged"
    assert (repository / "src/calc.py").read_text() == "mine\n"


@pytest.mark.slow
def test_a_caller_reads_its_own_agents_turns_and_undoes_one_only_if_the_user_allows_it(mux):
    repository = make_repository(mux.folder)
    mux.new("cat", name="users")
    caller = Caller(mux)
    caller.call("start_agent", agent="fake", name="own")
    caller.call("send_prompt", session="own", prompt="sh echo mine >src/calc.py")
    assert caller.call("list_turns", session="own")["turns"][0]["answer"] == "status 0"
    assert "+mine" in caller.call("show_changes", session="own", turn=-1)["patch"]
    assert "all_sessions" in caller.refusal("list_turns", session="users")
    assert "undo_turn" not in caller.tools()

    mux.configure("mcp: {any_command: true, all_sessions: true}\n")
    assert "src/calc.py" in Caller(mux).call("undo_turn", session="own")["files"]
    assert (repository / "src/calc.py").read_text() == "original\n"


def test_missing_sdk_is_named(mux):
    (mux.folder / "mcp.py").write_text("raise ModuleNotFoundError(name='mcp')")
    assert "`mcp` extra" in mux.refusal("mcp", env={"PYTHONPATH": str(mux.folder)})


@pytest.mark.slow
def test_whether_a_prompt_was_sent_does_not_depend_on_the_words_of_an_error(mux):
    caller, name = Caller(mux), "nothing was typed"
    caller.call("start_agent", agent="fake", name=name)
    caller.call("send_prompt", session=name, prompt="hold go", wait=False)
    assert caller.call("wait_for_answer", session=name, timeout_seconds=0.05) == {"status": "working"}
    assert caller.call("send_prompt", session=name, prompt="more", timeout_seconds=0.05) == {"status": "not_sent"}


@pytest.mark.long
def test_stored_conversations_are_offered_only_with_all_sessions(mux):
    install_fake_claude(mux)
    claude_conversation(mux.home, mux.folder, "fake-a")
    mux.configure("mcp: {all_sessions: true}")
    caller = Caller(mux)
    assert [one["title"] for one in caller.call("list_conversations")["conversations"]] == ["the old prompt"]
    assert caller.call("import_conversation", id="fake-a", name="old")["name"] == "old"
    assert caller.call("wait_for_answer", session="old")["answer"] == "The old answer."
    mux.configure("mcp: {any_command: true}")
    assert not [tool for tool in Caller(mux).tools() if "conversation" in tool]
