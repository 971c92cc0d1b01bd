"""The real Claude Code's requests: shown whole in every interface, and answered with text."""

import json
import re

import pytest

from ccmux.errors import CcmuxError
from tests.client.attach.test_attach import PREFIX
from tests.support import agents, needs
from tests.support.mock_api import say, tool
from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.web import PHONE, Web, chromium, device, press, see

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(300)]

PLAN = "".join(f"{number}. Take step {number}\n" for number in range(1, 61))
QUESTION = {
    "question": "Which style?",
    "header": "Style",
    "multiSelect": False,
    "options": [{"label": "Boxy", "description": "Corners"}, {"label": "Round", "description": "None"}],
}


def start(mux, home, *arguments, size=(60, 20)):
    mux.new("claude", *arguments, name="a", env=home.env, cwd=home.project, size=size)
    mux.wait("a", "idle")


def next_request(mux, after=None, complete=True):
    def look():
        asked = mux.info("a").confirmation
        return asked if asked and asked.options and asked.id != after and asked.complete == complete else None

    return wait_for(look, lambda: f"a request: {mux.info('a').confirmation}\n{mux.client.read('a')}")


def ask(mux, api, prompt, *steps):
    api.script[prompt] = [*([step] for step in steps), [say("Settled.")]]
    mux.client.send("a", prompt)
    return next_request(mux)


def ask_with_a_plan(mux, api, home):
    def write_it():
        path = re.search(r'/[^\s"]*/plans/[\w-]+\.md', json.dumps(api.requests[-1]))[0]
        return tool("Write", file_path=path, content=PLAN)

    steps = [lambda: tool("Read", file_path=f"{home.project}/calc.py"), write_it, lambda: tool("ExitPlanMode")]
    api.script["make a plan"] = lambda _: [steps.pop(0)() if steps else say("Settled.")]
    mux.client.send("a", "make a plan")
    return next_request(mux)


def heredoc(name, lines):
    return "\n".join([f"cat > {name} <<'EOF'", *(f"{number} + {name}" for number in range(lines)), "EOF"])


def start_subagents(api, **commands):
    for name, command in commands.items():
        api.script[f"be {name}"] = [[tool("Bash", command=command)], [say("Done.")]]
    return [tool("Agent", description=name, prompt=f"be {name}", subagent_type="general-purpose") for name in commands]


def told(api, text):
    wait_for(lambda: text in json.dumps(api.requests[-1]["messages"], ensure_ascii=False), f"the model to get {text!r}")


class Interfaces:
    """Each shows the open request of session `a`. The terminals are tall enough for all of it."""

    def __init__(self, mux, page):
        self.mux, self.page = mux, page
        mux.shell("cat", name="other")
        self.attached = mux.tty("attach", "other", size=(130, 440))
        self.dashboard = mux.tty(size=(130, 460))
        page.goto(Web(mux).link)

    def show(self, lines):
        def has_all(text):
            rows = [row.strip(" │") for row in text.split("\n")]
            return lines[0] in rows and rows[(at := rows.index(lines[0])) : at + len(lines)] == lines

        assert has_all(self.mux.run("request", "a").stdout)
        self.attached.expect("a (asks|has)")
        self.attached.send(PREFIX + "r")
        self.dashboard.send("\t")
        for tty in (self.attached, self.dashboard):
            tty.until(lambda tty=tty: has_all(tty.screen.text()), "the whole request")
        self.attached.send("q")
        text = self.page.locator(".request-text")
        see(text, lines[-1])
        assert has_all("\n".join(text.locator(".part > div").all_text_contents()))
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 360

    def approve_on_the_page(self):
        self.page.locator(".request-text .edge").last.scroll_into_view_if_needed()
        self.page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
        )
        with self.page.expect_response("**/approve") as answered:
            press(self.page, "Approve")
        assert answered.value.json()["complete"]


@pytest.mark.parametrize("size", [(60, 20), pytest.param((120, 36), marks=pytest.mark.long)], ids=["60x20", "120x36"])
def test_long_and_parallel_requests_appear_whole_in_every_interface(mux, api, claude, size):
    old = [f"line {number}" for number in range(200)]
    (path := claude.project / "src/big.txt").parent.mkdir()
    path.write_text(text := "\n".join(old))
    start(mux, claude, "--permission-mode", "plan", size=size)
    with chromium(needs.program("chromium")) as browser, device(browser, PHONE) as page:
        interfaces = Interfaces(mux, page)
        ask_with_a_plan(mux, api, claude)
        interfaces.show(PLAN.splitlines())
        interfaces.approve_on_the_page()
        mux.client.result("a")

        edit = tool("Edit", file_path=str(path), old_string=text, new_string=text.upper())
        ask(mux, api, "edit it", tool("Read", file_path=str(path)), edit)
        interfaces.show([*(f"-{line}" for line in old), *(f"+{line.upper()}" for line in old)])
        assert mux.json("request", "a")["path"] == str(path)
        see(page.locator(".request-text"), f"Edit {path}")
        press(page, "Approve")
        see(page, "Read the whole request first")
        interfaces.approve_on_the_page()
        wait_for(lambda: path.read_text() == text.upper(), "the edit")
        mux.wait("a", "idle")

        ask(mux, api, "write it", tool("Bash", command=(command := heredoc("notes", 400))))
        interfaces.show(command.split("\n"))
        assert mux.json("approve", "a")["complete"]
        mux.client.result("a")

        commands, id = {name: heredoc(name, 50) for name in ("left", "right")}, None
        api.script["do both"] = [start_subagents(api, **commands), [say("Started.")]]
        mux.client.send("a", "do both")
        wait_for(lambda: all(any(f"be {name}" in prompt for prompt in api.prompts) for name in commands))
        while commands:
            id = next_request(mux, after=id).id
            name = re.search(r"49 \+ (\w+)", mux.client.read("a"))[1]
            interfaces.show(commands.pop(name).split("\n"))
            assert mux.client.request("a").subagent
            mux.client.approve("a", id=id)
            wait_for((claude.project / name).exists, f"the file {name}")


def test_a_request_is_whole_when_the_screen_withholds_it_the_hook_trims_it_or_the_server_has_crashed(mux, api, claude):
    start(mux, claude)
    command = "touch " + " ".join(f"f{number}" for number in range(1300))
    asked = ask(mux, api, "a long line", tool("Bash", command=command, description="Make them"))
    request = mux.client.request("a", id=asked.id)
    assert (asked.subject, request.text, request.arguments) == (command, command, {"description": "Make them"})
    mux.crash_server()
    assert mux.client.request("a", id=asked.id).text == command
    mux.client.deny("a")
    assert "no dialog open" in mux.refusal("request", "a")

    content = "".join(f"row {number} of a large file\n" for number in range(20_000))
    ask(mux, api, "a large file", tool("Write", file_path=f"{claude.project}/large.txt", content=content))
    assert mux.client.request("a").text.split("\n") == [f"+{line}" for line in content.splitlines()]
    mux.client.deny("a")

    urls = [f"{api.url}/{name}" for name in ("one", "two")]
    api.script["fetch both"] = [[tool("WebFetch", url=url, prompt="Read it") for url in urls]]
    mux.client.send("a", "fetch both")
    mux.expect("a", "1 of 2")
    assert mux.client.request("a", id=next_request(mux).id).arguments["url"] in mux.client.read("a").split("╌\n")[1]
    mux.client.deny("a")
    assert "row 19999" not in "".join(file.read_text() for file in (mux.root / "c").rglob("events/*.jsonl"))


@pytest.mark.long
def test_text_reaches_the_agent_through_a_field_or_else_a_prompt(mux, api, claude):
    start(mux, claude, "--permission-mode", "plan", size=(100, 30))
    ask(mux, api, "ask me", tool("AskUserQuestion", questions=[QUESTION]))
    assert mux.client.request("a").text == "Which style?"
    assert "no text field" in mux.refusal("answer", "a", "Boxy", "--text", "x")
    mux.run("answer", "a", "Type something", "--text", "2 kinds, café\x1b[201~\r")
    told(api, "2 kinds, café")
    mux.wait("a", "idle")

    ask_with_a_plan(mux, api, claude)
    mux.run("deny", "a", "--reason", "1 step is enough")
    told(api, "1 step is enough")
    mux.wait("a", "idle")
    ask(mux, api, "the same plan", tool("ExitPlanMode"))
    for keys, shown in ((["Down", "Down"], "❯ 3"), (["Y", "e", "s"], "3. Yes")):
        mux.client.keys("a", *keys)
        mux.expect("a", shown)
    assert mux.client.approve("a").option.text == "Yes, manually approve edits"
    mux.wait("a", "idle")

    ask(mux, api, "make one", tool("Bash", command="touch one"))
    mux.run("deny", "a", "--reason", "/exit and use make")
    assert mux.client.result("a").answer == "Settled."
    told(api, "/exit and use make")
    ask(mux, api, "make two", tool("Bash", command="touch two"))
    api.script["second line"] = [[say("Understood.")]]
    mux.client.deny("a", reason="first line\nsecond line")
    assert mux.client.result("a").answer == "Understood."
    assert not any((claude.project / name).exists() for name in ("one", "two"))
    with pytest.raises(CcmuxError, match="no dialog open"):
        mux.client.deny("a", reason="too late")


def test_a_worktree_of_an_untrusted_repository_asks_for_trust(mux, api, tmp_path):
    env, project = agents.claude_home(tmp_path / "home", api.url, trusted=False)
    git(project, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "start")
    mux.new("claude", name="a", env=env, cwd=project, worktree="fix")
    asked = next_request(mux)
    assert (asked.kind, asked.subject) == ("trust", str(project))
    mux.client.approve("a")
    mux.wait("a", "idle")
