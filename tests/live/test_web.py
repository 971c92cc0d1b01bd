"""The real Claude Code, from a phone."""

import re

import pytest

from tests.support import needs
from tests.support.mock_api import say, tool
from tests.support.repository import git
from tests.support.web import PHONE, Web, chromium, device, open_tab, press, see

pytestmark = [pytest.mark.live, pytest.mark.long]


def test_claude_is_prompted_answered_reviewed_and_merged_from_a_phone(mux, api, claude):
    env, project = claude
    for words in (("config", "user.name", "Test"), ("config", "user.email", "test@example.com"), ("add", ".")):
        git(project, *words)
    git(project, "commit", "--allow-empty", "-m", "start")
    mux.new("claude", name="api", env=env, cwd=project, worktree="fix-sum")
    calc = f"{mux.info('api').worktree}/calc.py"
    options = [{"label": "Postgres", "description": "A server"}, {"label": "SQLite", "description": "One <b>file</b>"}]
    question = {"question": "Which store?", "header": "Store", "multiSelect": True, "options": options}
    api.script["fix the sum"] = [
        [tool("Read", file_path=calc)],
        [tool("AskUserQuestion", questions=[question])],
        [tool("Edit", file_path=calc, old_string="a - b", new_string="a + b")],
        [say("The sign was wrong in `calc.py`.")],
    ]
    api.script["choose"] = [[tool("AskUserQuestion", questions=[question | {"multiSelect": False}])]]
    api.script["clean up"] = [[tool("Bash", command="rm calc.py")]]
    if mux.wait("api", "idle", "awaiting_confirmation").confirmation:
        mux.client.approve("api")
        mux.wait("api", "idle")

    with chromium(needs.program("chromium")) as browser, device(browser, PHONE) as page:
        page.goto(Web(mux).link)
        page.get_by_role("link").click()
        page.get_by_label("Prompt", exact=True).fill("fix the sum")
        press(page, "Send")
        press(page, "SQLite One <b>file</b>", role="checkbox")
        page.get_by_role("checkbox", name="SQLite", checked=True).wait_for()
        press(page, "Submit")
        see(page.locator(".added"), "a + b")
        mux.run("server", "restart")
        press(page, "Approve")
        see(page, "The sign was wrong in calc.py.")
        assert re.search(r"Which store\?\W+SQLite", str(api.requests[-1]["messages"]))
        see(page.locator(".facts"), re.compile(r"^\$\d"))
        see(page, re.compile("^Edit: calc.py$"))

        mux.client.send("api", "choose")
        press(page, "Type something")
        page.get_by_role("dialog").get_by_role("textbox").fill("Neither")
        press(page.get_by_role("dialog"), "Answer")
        mux.wait("api", "idle")
        mux.client.send("api", "clean up")
        see(page.locator(".request"), "rm calc.py")
        press(page, "Deny")
        mux.wait("api", "idle")
        open_tab(page, "Changes")
        see(page.get_by_role("insertion"), "a + b")
        press(page, "Merge…")
        page.get_by_label("Commit message").fill("Fix the sum")
        press(page.get_by_role("dialog"), "Merge")
        see(page, "Merged fix-sum")
    assert "a + b" in (project / "calc.py").read_text()
