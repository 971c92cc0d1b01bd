"""The page, in headless Chromium."""

import re
import signal

import pytest

from ccmux.events import Alert
from ccmux.wire.preview import MarkSeen
from tests.support import talker
from tests.support.asker import start_asker
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.night import MARKUP, run_night
from tests.support.puppet import Puppet
from tests.support.repository import commit, git, make_repository
from tests.support.transcripts import TURN_END, append, reply, user
from tests.support.web import DESKTOP, PHONE, Web, device, fits, open_tab, press, see

pytestmark = pytest.mark.slow


def send(page, text, button="Send"):
    page.get_by_label("Prompt", exact=True).fill(text)
    press(page, button)


@pytest.mark.parametrize("size", [PHONE, pytest.param(DESKTOP, marks=pytest.mark.long)], ids=["phone", "desktop"])
def test_a_device_pairs_answers_prompts_reviews_and_merges_across_a_restart(mux, browser, size):
    make_repository(mux.folder)
    for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
        git(mux.folder, "config", *setting)
    (mux.folder / ".git/info/exclude").write_text("a.*\n.ccmux.yaml\n")
    (mux.folder / ".ccmux.yaml").write_text(f"check: test -e {mux.root}/right || ! echo the sum is wrong\n")
    mux.run("trust")
    web = Web(mux)
    with device(browser, size) as page:
        page.goto(web.link)
        see(page, "No sessions yet")
        assert "pair=" not in page.url

        agent = Fake.start(mux, worktree="fix")
        agent.folder = mux.root / mux.info("a").worktree
        mux.client.send("a", "run build clean")
        urgent = page.get_by_role("region", name="Needs you")
        see(urgent, "build")
        fits(page)
        urgent.get_by_label("Allow it, although").check()
        press(urgent, "Approve")
        see(urgent, "clean")
        mux.run("server", "restart")
        press(urgent, "Deny")
        see(page, "Nothing needs you")
        mux.client.send("a", "lines 2")
        see(urgent, "done")

        urgent.get_by_role("link").click()
        see(page, "line 1")
        wait_for(lambda: not mux.info("a").unseen)
        mux.crash_server()
        send(page, "ask me")
        press(page, "Red wine")
        wait_for(lambda: len(agent.log) == 6)
        assert agent.log[1:] == ["Run build? Yes", "Run clean? No", "lines 2", "ask me", "Which one? Red wine"]
        open_tab(page, "Screen")
        see(page.get_by_role("region", name="Screen"), "Red wine")

        (agent.folder / "src/calc.py").write_text("fixed\n")
        open_tab(page, "Changes")
        see(page.get_by_role("deletion"), "original")
        see(page.get_by_role("insertion"), "fixed")
        fits(page)
        press(page, "Merge…")
        sheet = page.get_by_role("dialog")
        see(sheet, "rebases fix on main, runs the check")
        assert not sheet.locator("form").evaluate("form => form.checkValidity()")
        sheet.get_by_label("Commit message").fill("Fix the sum")
        press(sheet, "Merge")
        press(sheet, "Show the output")
        see(sheet.locator(".output"), "the sum is wrong")
        assert (mux.folder / "src/calc.py").read_text() == "original\n"
        press(sheet, "Ask the agent to fix it")
        see(page, "Red wine")
        assert page.get_by_label("Prompt", exact=True).input_value().endswith("\n\nthe sum is wrong")

        (mux.root / "right").touch()
        open_tab(page, "Changes")
        press(page, "Merge…")
        see(sheet, "rebases fix on main")
        page.route(
            "**/review?*", lambda route: None
        )  # the page must not wait for the next review to say what has landed
        press(sheet, "Merge")
        see(page.locator(".notice.done"), "merged into main")
        assert page.get_by_role("button", name="Merge…").count() == 0
        assert (mux.folder / "src/calc.py").read_text() == "fixed\n"
        assert git(mux.folder, "log", "-1", "--format=%s") == "Fix the sum\n"


def test_a_prompt_outlasts_a_lost_connection_and_is_sent_once(mux, phone):
    agent, web = Fake.start(mux), Web(mux)
    phone.goto(web.link)
    phone.get_by_role("link").click()
    prompt = phone.get_by_label("Prompt", exact=True)
    prompt.fill("typed before")
    wait_for(lambda: phone.evaluate("navigator.serviceWorker.ready.then(() => caches.match('/')).then(Boolean)"))
    web.stop()
    see(phone, "Offline, and trying again. This is how things stood at")
    phone.reload()
    see(phone, "Offline")
    web.start_again()
    assert prompt.input_value() == "typed before"

    phone.context.set_offline(True)
    see(phone, "Offline")
    press(phone, "Send")
    see(phone, "will be sent when the connection is back")
    attempts = []

    def lose_the_first_answer(route):
        response = route.fetch()
        attempts.append(response.status)
        route.abort() if len(attempts) == 1 else route.fulfill(response=response)

    phone.context.route("**/send", lose_the_first_answer)
    phone.context.set_offline(False)
    see(phone, re.compile("^Sent$"))
    assert (attempts, agent.log, prompt.input_value()) == ([200, 200], ["typed before"], "")


# Taps the same spot again in the very moment that another button has come there.
_TAP_ITS_SUCCESSOR = """(button) => {
  const { x, y, width, height } = button.getBoundingClientRect();
  window.tapped = new Promise((done) => {
    const observer = new MutationObserver(() => {
      const buttonAt = (shift) => document.elementFromPoint(x + width / 2 + shift, y + height / 2).closest("button");
      const found = buttonAt(0) ?? buttonAt(10); // the middle may now be the gap between two buttons
      if (!found || found.ariaLabel + found.textContent === button.ariaLabel + button.textContent) return;
      observer.disconnect();
      let hasArrived = false;
      found.addEventListener("click", () => (hasArrived = true));
      found.click();
      window.tappedDimmed = false;
      done([found.ariaLabel ?? found.textContent, hasArrived]);
    });
    observer.observe(document.body, { subtree: true, childList: true });
  });
}"""


def successor(page, name, change=None):
    """The button that takes this one's place after a tap or a `change`, and whether a tap at that moment reaches it."""
    button = page.get_by_role("button", name=name)
    button.click(trial=True)
    button.evaluate(_TAP_ITS_SUCCESSOR)
    change() if change else press(page, name)
    return page.evaluate("window.tapped")


@pytest.mark.long
def test_a_busy_agent_is_given_queued_prompts_and_a_double_tap_cancels_a_task(mux, phone):
    agent, web = Fake.start(mux), Web(mux)
    mux.client.send("a", "hold go")
    phone.goto(web.link)
    phone.get_by_role("link").click()
    for text in ("queued one", "second\nthoughts"):
        send(phone, text, "Queue")
        see(phone.locator(".entry.queued"), text.split()[0])
        phone.get_by_label("Prompt", exact=True).and_(phone.locator(":placeholder-shown")).wait_for()
    assert mux.client.tasks() == []
    fits(phone)
    press(phone, "Withdraw prompt: second")
    wait_for(lambda: phone.get_by_label("Prompt", exact=True).input_value() == "second\nthoughts")

    open_tab(phone, "Tasks")
    press(phone, "Add a task")
    sheet = phone.get_by_role("dialog")
    sheet.get_by_label("What is to be done").fill("not wanted")
    press(sheet, "Add task")
    sheet.wait_for(state="hidden")
    assert successor(phone, "Cancel task: not wanted") == ["Retry task: not wanted", False]
    agent.let("go")
    wait_for(lambda: "queued one" in agent.log)
    mux.client.result("a")
    open_tab(phone, "Chat")
    send(phone, "hold on", "Send")
    see(phone.locator(".entry.prompt"), "hold on")  # though no transcript has it
    press(phone, "Interrupt")
    see(phone, "Interrupted")
    assert (agent.log, mux.info("a").state) == (["hold go", "queued one", "hold on"], "idle")
    device_id = mux.json("web", "devices")[0]["id"]
    assert [(task.state, task.by) for task in mux.client.tasks()] == [("cancelled", f"device:{device_id}")]


def names_no_command(page):
    assert not re.search(r"ccmux \w| --[a-z]", page.locator("body").inner_text())


@pytest.mark.long
def test_a_draft_a_menu_an_untrusted_check_and_a_failed_task_are_each_mended_by_a_button(mux, phone):
    make_repository(mux.folder)
    (mux.folder / ".ccmux.yaml").write_text("check: test -e right || ! echo the sum is $((2 + 3))\n")
    agent, web = Fake.start(mux), Web(mux)
    mux.wait("a", "idle")
    mux.client.keys("a", "mine")
    phone.goto(web.link)
    phone.get_by_role("link").click()
    send(phone, "/menu")
    see(phone, "has a draft in its input box (mine)")
    names_no_command(phone)
    press(phone, "Replace the draft")
    see(phone, re.compile("^Sent$"))
    mux.wait("a", "idle")
    send(phone, "hello")
    see(phone, "covers the input box")
    fits(phone)
    press(phone, "Dismiss it")
    wait_for(lambda: agent.log == ["/menu ", "hello"])

    open_tab(phone, "Tasks")
    press(phone, "Add a task")
    sheet = phone.get_by_role("dialog", name="Add a task")
    sheet.get_by_label("What is to be done").fill("Add up")
    press(sheet, "Add task")
    press(sheet, "Read and trust")
    commands = phone.get_by_role("dialog", name="Trust these commands?")
    see(commands, "test -e right")
    names_no_command(phone)
    assert not mux.client.repository_commands(mux.folder).trusted
    press(commands, "Trust them")
    row = phone.locator(".session").get_by_role("listitem")
    see(row, "in attempt 3 of 3")
    names_no_command(phone)
    fits(phone)
    press(row, "Show the output")
    see(row, "the sum is 5")
    press(row, "Ask the agent to fix it")
    wait_for(lambda: phone.get_by_label("Prompt", exact=True).input_value().endswith("\n\nthe sum is 5"))
    send(phone, "mend it")
    wait_for(lambda: "mend it" in agent.log)
    mux.client.result("a")
    (mux.folder / "right").touch()
    press(phone.locator(".conversation"), "Retry")
    wait_for(lambda: mux.client.task("1").state == "done")
    assert mux.client.task("1").answer == "got 7: mend it"


# Taps the button in the very moment that the page has changed so that `condition` holds.
_TAP_WHEN = """([condition, name]) => {
  window.tapped = new Promise((done) => {
    const observer = new MutationObserver(() => {
      const text = document.querySelector("main").textContent;
      if (!new RegExp(condition).test(text)) return;
      observer.disconnect();
      [...document.querySelectorAll("button")].find((button) => button.textContent === name).click();
      done(document.getElementById("toast").textContent);
    });
    observer.observe(document.body, { subtree: true, childList: true });
  });
}"""

_WAKE_AND_TAP = """() => {
  const now = Date.now;
  Date.now = () => now() + 3600_000;
  document.querySelector(".options .primary").click();
  document.dispatchEvent(new Event("visibilitychange"));
  return document.getElementById("toast").textContent;
}"""


def test_a_request_that_is_new_has_moved_is_unread_or_out_of_date_is_not_approved(mux, phone):
    start_asker(mux, "top", "first", "second")
    start_asker(mux, "below", "other", "\n".join(f"line {number}" for number in range(90)), size=(80, 120))
    web = Web(mux)
    phone.goto(web.link)
    for condition, objection in (("second", "answered elsewhere"), ("^(?!.*second)", "only just appeared or moved")):
        phone.get_by_role("button", name="Approve").last.click(trial=True)
        phone.evaluate(_TAP_WHEN, [condition, "Approve"])
        mux.client.deny("top")
        assert objection in phone.evaluate("window.tapped")
    assert mux.info("below").confirmation.subject == "other"

    mux.client.deny("below")
    see(phone, "line 89")
    press(phone, "Look at the new one")
    approve = phone.get_by_role("button", name="Approve")
    phone.locator(".options[aria-disabled=false]").wait_for()
    approve.dispatch_event("click")
    see(phone, "Read the whole request first")
    assert mux.info("below").confirmation.subject == "line 0"
    phone.locator(".request-text .edge").last.scroll_into_view_if_needed()
    approve.scroll_into_view_if_needed()

    # The phone wakes after an hour, with a connection that has not failed, and is silent.
    web.process.send_signal(signal.SIGSTOP)
    try:
        assert "may be out of date" in phone.evaluate(_WAKE_AND_TAP)
        see(phone, re.compile("(Catching up|Offline).*This is how things stood at"))
    finally:
        web.process.send_signal(signal.SIGCONT)
    approve.click()
    mux.expect("below", "line 0 got 1")
    assert "first got 3\nsecond got 3" in mux.client.read("top")


@pytest.mark.parametrize(("lines", "entries"), [(1, 2), (1, 60), (90, 2)])
def test_a_request_stays_where_it_is_while_the_conversation_above_it_grows(mux, phone, lines, entries):
    uid = start_asker(mux, "a", "\n".join(["make"] * lines), size=(80, 120)).uid
    held = []
    phone.route("**/conversation", lambda route: held.append(route))
    web = Web(mux)
    phone.goto(web.link)
    see(phone, "Needs you")
    phone.goto(f"{web.url}/#/session/{uid}")
    approve = phone.locator(".session").get_by_role("button", name="Approve")
    approve.click(trial=True)
    before = approve.bounding_box()
    held[0].fulfill(json={"entries": [{"kind": "prompt", "text": "go on"}] * entries, "complete": True})
    see(phone, "go on")
    assert approve.bounding_box() == pytest.approx(before, abs=1)
    assert approve.is_enabled()


_KEEPS_A_TRANSCRIPT = """mkdir -p ~/.claude/sessions
printf '{"sessionId": "c1", "cwd": "/demo"}' > ~/.claude/sessions/$$.json
echo ready; read line"""


def test_markup_in_any_field_is_shown_as_text(mux, browser):
    def markup(field):
        return f"<img src=x onerror=alert('{field}')>"

    folder = make_repository(mux.root / markup("project"))
    git(folder, "checkout", "-b", "<b>branch<i>")
    (folder / markup("file")).write_text(markup("diff") + "\n")
    start_asker(mux, "asks", f"{markup('subject')}\n{markup('detail')}")
    fake = Fake.start(mux, name="<i>name", cwd=folder)
    mux.client.send(fake.name, "<u>answer ![](x)", wait=True)
    mux.client.add_task(markup("task"), to=fake.name, after=mux.client.add_task("hold go", to=fake.name).id)
    puppet = Puppet(mux, "says")
    puppet.says("working", markup("description"))
    puppet.prints(rf"\033[31m{markup('screen')}\033]8;;javascript:alert(1)\007link")
    said = f"**{markup('bold')}** `{markup('code')}` [a](javascript:alert(1))\n```\n{markup('block')}\n```"
    said += f"\n- {markup('item')}\n\n{'| column ' * 30}|\n{'| - ' * 30}|\n| {markup('cell')} |"
    said += "\n\n````c#\n```\n**code**\n````\n> quoted [safe](https://a.example/b) ![picture](https://a.example/c.png)"
    call = reply("call", model=markup("model"))
    call["message"]["content"] = [{"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": markup("tool")}}]
    lines = user(markup("prompt")), call, reply("answer", said, model=markup("model")), TURN_END
    append(mux.home / ".claude/projects/-demo/c1.jsonl", *lines)
    mux.new(str(mux.script("claude", _KEEPS_A_TRANSCRIPT)), name="talks", agent="claude")
    web = Web(mux)
    with device(browser, DESKTOP) as page:
        dialogs = []
        page.on("dialog", dialogs.append)

        def shows(*texts):
            for text in texts:
                see(page, text)
            assert page.locator("body :is(img, b, i, u, script, a:not([href^='#/'], [href^='https:']))").count() == 0

        page.goto(web.link)
        shows("<i>name", "<b>branch<i>", *map(markup, ("project", "task", "subject", "detail", "description")))
        press(page, "Add a task")
        see(page, "Who does it")
        assert f"New worktree of {markup('project')}" in page.get_by_role("dialog").inner_text()
        page.keyboard.press("Escape")
        page.goto(f"{web.url}/#/session/{puppet.uid}/screen")
        shows(markup("screen"))
        assert page.get_by_text(markup("screen")).evaluate("span => span.style.color") == "rgb(244, 124, 124)"
        page.goto(f"{web.url}/#/session/{mux.info(fake.name).uid}/changes")
        shows(markup("file"), markup("diff"))
        page.goto(f"{web.url}/#/session/{mux.info('talks').uid}")
        shows("[a](javascript:alert(1))", *map(markup, ("prompt", "tool", "bold", "code", "block", "model")))
        shows(markup("item"))
        see(page.get_by_role("cell"), markup("cell"))
        assert page.locator(".entry pre").last.inner_text() == "```\n**code**"
        quoted = page.locator("blockquote").inner_text()
        assert quoted == "quoted safe (https://a.example/b) picture (https://a.example/c.png)"
        assert page.locator(".table").evaluate("table => table.scrollWidth > 2 * table.clientWidth")
        assert page.locator(".session .scroller").evaluate("all => all.scrollWidth <= all.clientWidth")
        for task in reversed(mux.client.tasks()):
            mux.client.cancel_task(task.id)
        mux.client.send(fake.name, "<u>answer ![](x)", wait=True, replace=True)
        page.goto(f"{web.url}/#/session/{mux.info(fake.name).uid}")
        shows("<u>answer ![](x)")
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")
        assert dialogs == []


@pytest.mark.long
def test_the_session_in_view_raises_no_alert_and_a_link_leads_to_its_request(mux, phone):
    puppet, web = Puppet(mux, "api"), Web(mux)
    phone.goto(web.link)
    with phone.expect_response("**/look"):
        phone.get_by_role("link").click()
    puppet.says("blocked", "in view")
    old = puppet.info.confirmation.id
    with phone.expect_response(lambda response: response.request.post_data == '{"seconds":0}'):
        phone.get_by_label("Back to the inbox").click()
    puppet.says("working")
    puppet.says("blocked", "out of view")
    alerts = [event.text for event in mux.client.events(since=0, follow=False) if isinstance(event, Alert)]
    assert alerts == ["needs input: out of view"]
    phone.goto(f"{web.url}/#/session/{puppet.uid}?request={old}")
    see(phone, "The request that you were told about is no longer open")
    see(phone, "cannot read this dialog’s options")
    with phone.expect_request("**/deny") as dismissal:
        press(phone, "Dismiss")
    assert dismissal.value.post_data_json == {"id": puppet.info.confirmation.id}
    press(phone.get_by_role("dialog"), "Show the screen")
    phone.wait_for_url("**/screen")


def test_a_read_only_device_can_only_look_and_a_revoked_one_is_asked_to_pair(mux, phone):
    start_asker(mux, "api", "make test")
    web = Web(mux)
    phone.goto(f"{web.url}/#pair=wrong")
    see(phone, "This code is wrong")
    phone.get_by_label("Pairing link or code").fill(web.new_code(read_only=True).upper())
    press(phone, "Pair")
    phone.get_by_role("link").click()
    see(phone, "This device is read-only")
    assert phone.get_by_role("button", disabled=False).count() == phone.get_by_role("textbox").count() == 0

    mux.run("server", "stop", "--force")
    see(phone, "out of date")
    start_asker(mux, "next", "make lint")
    phone.go_back()
    see(phone, "make lint")
    assert phone.context.new_cdp_session(phone).send("Page.getAppManifest")["errors"] == []
    mux.run("web", "revoke", mux.json("web", "devices")[0]["id"])
    see(phone, "Pair this device")
    assert "make lint" not in phone.content()


@pytest.mark.long
def test_the_demo_shows_the_page_with_no_agent(mux, phone):
    mux.env["TMPDIR"] = str(scratch := mux.root / "t")
    scratch.mkdir()
    web = Web(mux, command=("demo", "--web"))
    phone.goto(web.link)
    rounding = phone.get_by_role("listitem").filter(has_text="fix-rounding")
    see(rounding, "return round(")
    press(rounding, "Approve")
    see(phone, "Approved: rounding")
    rounding.get_by_role("link").click()
    see(phone, "Totals are a cent short")
    see(phone, "Bash: sh test.sh")
    open_tab(phone, "Changes")
    see(phone.locator(".line.added"), "return round(")
    web.stop()
    assert list(scratch.iterdir()) == []


@pytest.mark.long
def test_resume_says_what_does_not_come_back(mux, phone):
    talker.install(mux)
    mux.new("claude", name="a")
    wait_for(lambda: mux.info("a").session_id)
    mux.run("server", "stop", "--force")
    phone.goto(Web(mux).link)
    phone.get_by_role("link", name=re.compile("^a\\b")).click()
    press(phone, "Resume")
    see(phone, "afresh")


def test_a_merge_lands_only_the_changes_in_view_and_each_patch_is_under_its_file(mux, phone):
    make_repository(mux.folder)
    for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
        git(mux.folder, "config", *setting)
    info = mux.info(mux.new("cat", name="a", worktree="fix"))
    tree = mux.root / info.worktree
    git(tree, "mv", "src/calc.py", "src/sum é.py")
    commit(tree, "tips", "first\n")
    web = Web(mux)
    phone.goto(web.link)
    phone.get_by_role("link").click()
    open_tab(phone, "Changes")
    see(phone, "src/calc.py → src/sum é.py")
    see(phone.locator(".file", has_text="→"), "Renamed from src/calc.py")
    see(tips := phone.get_by_role("region", name="tips"), "first")
    assert successor(phone, "Merge…", lambda: commit(tree, "tips", "shown\n")) == ["Show what is new", False]
    see(phone, "Changed while this was open: tips")
    assert tips.get_by_role("insertion").inner_text() == "first"
    assert successor(phone, "Show what is new") in (["Open PR…", False], ["Merge…", False])
    see(phone.locator(".file.new"), "shown")
    press(phone, "Merge…")
    see(phone.get_by_role("dialog"), "The project has no check")
    commit(tree, "tips", "slipped in\n")
    press(phone.get_by_role("dialog"), "Merge")
    see(phone, "read the changes as they are now")
    assert not (mux.folder / "tips").exists()

    commit(tree, "huge", "x" * 10_001)
    see(phone, "Changed while this was open: huge, tips")
    press(phone, "Show what is new")
    see(tips, "slipped in")
    press(phone, "Merge…")
    sheet = phone.get_by_role("dialog")
    see(sheet, "only the start of some very long lines in huge")
    assert not sheet.locator("form").evaluate("form => form.checkValidity()")
    sheet.get_by_label("Take what was not shown too").check()
    press(sheet, "Merge")
    see(phone, "This work has been merged into main")
    assert (mux.folder / "tips").read_text() == "slipped in\n"


@pytest.mark.long
def test_a_task_is_added_to_a_project_that_has_no_session_left(mux, phone):
    make_repository(mux.folder)
    Fake.install(mux, transcript=True)
    mux.configure("tasks:\n  run: fake\n")
    mux.client.kill(mux.new("cat", name="a", worktree="fix"))
    other = make_repository(mux.root / "other")
    mux.client.wait_tasks(mux.client.add_task("hello", worktree="old", run="fake", cwd=other).id)
    mux.client.remove_worktree("old", force=True, kill=True, cwd=other)
    (mux.folder / ".ccmux.yaml").write_text("check: test -d src\n")
    mux.new("cat", name="unrelated", cwd=mux.home)
    phone.goto(Web(mux).link)
    press(phone, "Add a task")
    sheet = phone.get_by_role("dialog", name="Add a task")
    target = sheet.get_by_label("Who does it")
    target.select_option(label="New worktree of other")
    target.select_option(label=f"New worktree of {mux.folder.name}")
    sheet.get_by_label("What is to be done").fill("Add up")
    sheet.get_by_label("Branch", exact=True).fill("sum")
    for label in ("Wait for my review", "Merge when it is done", "Remove its worktree"):
        sheet.get_by_label(label).check()
    sheet.get_by_text("More options").click()
    sheet.get_by_label("Unattended").select_option("No: the agent asks")
    for label, value in (("US dollars", "2.5"), ("tokens", "9000"), ("minutes", "3")):
        sheet.get_by_label(label).fill(value)
    fits(phone)
    press(sheet, "Add task")
    press(sheet, "Read and trust")
    press(phone.get_by_role("dialog", name="Trust these commands?"), "Trust them")
    see(phone, "Task added")
    task = mux.client.task("2")
    assert (task.branch, task.repository, task.unattended) == ("sum", str(mux.folder), False)
    assert task.needs_accept and task.merge and task.remove
    assert (task.max_cost, task.max_tokens, task.max_time) == (2.5, 9000, 180)


@pytest.mark.long
def test_tasks_that_need_the_user_are_accepted_and_dismissed(mux, phone):
    make_repository(mux.folder)
    (mux.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
    Fake.install(mux)
    gone = mux.script("gone", "")
    asks = mux.client.add_task("Which form", worktree="fix", run="fake", cwd=mux.folder, merge=True).id
    mux.client.add_task("Tidy up", worktree="tidy", run="gone", cwd=mux.folder, after=asks)
    gone.unlink()
    phone.goto(Web(mux).link)
    urgent, tasks = (phone.get_by_role("region", name=name) for name in ("Needs you", "Tasks"))
    see(urgent, "task 1: ")
    see(tasks, "got 10: Which form")
    see(tasks, "Reply")
    names_no_command(phone)
    fits(phone)
    tasks.get_by_role("button", name="Accept").click()
    see(urgent, "Tidy up")
    assert mux.client.task(asks).state == "done"
    assert [(info.name, info.attention) for info in mux.client.ls()] == [("fix", "done")]
    mux.request(MarkSeen(session="fix"))
    urgent.get_by_role("button", name="Dismiss").click()
    see(phone, "Nothing needs you")


@pytest.mark.long
def test_the_report_fits_a_phone_shows_text_as_text_and_follows_a_retry(mux, phone):
    run_night(mux)
    mux.client.prune_worktrees(kill=True)
    phone.goto(Web(mux).link)
    see(phone, "spent: cost unknown, tokens unknown")
    see(phone, "limits: 600 s of work")
    fits(phone)
    press(phone, "Report", role="link")
    report = phone.locator(".report")
    see(report, "2 tasks since")
    assert report.get_by_role("heading", level=2).all_inner_texts() == ["Needs you", "Worth a look"]
    see(report.get_by_role("region", name="Worth a look"), "deleted test_a in test_calc.py")
    report.get_by_text("Show the output").click()
    see(report, MARKUP)
    assert report.locator("img, b").count() == 0
    assert "ccmux task" not in report.inner_text()
    fits(phone)
    with phone.expect_response(re.compile(r"period=7\+days")):
        report.get_by_label("Period").select_option("7 days")
    (mux.root / "said").unlink()
    press(report, "Retry")
    see(report, "2 done")
    press(phone, "Back to the inbox", role="link")
    see(phone, "Inbox")
