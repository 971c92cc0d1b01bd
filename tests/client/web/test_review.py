"""The review on the page, in headless Chromium."""

import pytest

from ccmux.errors import CcmuxError
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, git, make_repository
from tests.support.web import DESKTOP, Web, device, fits, press, see

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
SUMS = "".join(f"def sum_{number}(a, b):\n    return a + b + {number}\n" for number in range(100))


def start_work(mux):
    """A fake agent in a worktree, and that worktree."""
    make_repository(mux.folder)
    (mux.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
    commit(mux.folder, "sums.py", SUMS)
    agent = Fake.start(mux, worktree="fix")
    agent.folder = mux.root / mux.info("a").worktree
    return agent, agent.folder


def open_review(page, mux, link):
    page.goto(link)
    see(page, "1 session")
    page.evaluate(f"location.hash = '#/session/{mux.info('a').uid}/changes'")


def write_comment(page, line, text):
    line.tap()
    page.get_by_role("dialog").get_by_label("Comment", exact=True).fill(text)


def test_comments_outlast_a_reload_and_a_lost_answer_follow_their_lines_and_are_sent_once(mux, phone):
    agent, tree = start_work(mux)
    (tree / "sums.py").write_text(edited := SUMS.replace("b + 50\n", "b - 50\n").replace("b + 90\n", "b * 90\n"))
    git(tree, "mv", "src/calc.py", "src/moved.py")
    (tree / "a.bin").write_bytes(b"\0\1")
    (tree / "crlf.txt").write_bytes(b"one\r\n" + b"x" * 2000 + b"END\r\n")
    open_review(phone, mux, Web(mux).link)
    sums, sheet = phone.get_by_role("region", name="sums.py"), phone.get_by_role("dialog")
    for text in ("New file, binary", "New file, CRLF", "Show 1403 more characters"):
        see(phone, text)
    press(phone, "Show 1403 more")
    see(phone, "xEND")
    fits(phone)
    phone.get_by_label("crlf.txt has been read").check()
    see(phone, "Renamed from src/calc.py")
    minus = sums.get_by_role("insertion").filter(has_text="b - 50")
    assert (minus.locator(".changed").inner_text(), minus.locator(".t-keyword").inner_text()) == ("-", "return")
    press(sums, "73 unchanged lines")
    see(sums, "b + 70")

    write_comment(phone, minus, f"Why minus? {MARKUP}")
    (tree / "sums.py").write_text(edited := f"import math\n{edited}")
    phone.reload()
    see(phone, "1 of 4 read")
    sums.scroll_into_view_if_needed()
    press(sums, "Continue the draft on sums.py, line 102")
    phone.route("**/comment?*", lambda route: (route.fetch(), route.abort()), times=1)
    press(sheet, "Add comment")
    see(sheet, "cannot be reached")
    press(sheet, "Add comment")
    see(sums.get_by_role("article", name="Comment on sums.py, line 103"), MARKUP)
    assert [(one.line, one.code) for one in mux.client.comments("a")] == [(103, "    return a + b - 50")]
    assert phone.locator("main img").count() == 0

    write_comment(phone, sums.get_by_role("deletion").filter(has_text="b + 90"), "This was right")
    press(sheet, "Add comment")
    write_comment(phone, sums.get_by_text("sum_91"), "Never mind")
    press(sheet, "Add comment")
    press(sums, "Remove the comment on sums.py, line 184")
    see(phone, "Send 2 comments")
    press(phone, "Merge…")
    see(sheet, "2 comments have not been sent")
    press(sheet, "Close")
    press(phone, "Send 2 comments")
    phone.route("**/send-comments?*", lambda route: (route.fetch(), route.abort()), times=1)
    press(sheet, "Send")
    see(sheet, "cannot be reached")
    press(sheet, "Send")
    see(phone, "Finish review")
    wait_for(lambda: agent.log and not mux.info("a").queued)
    assert len(agent.log) == 1 and "Why minus?" in agent.log[0] and "This was right" in agent.log[0]
    assert "Never mind" not in agent.log[0]

    minus.scroll_into_view_if_needed()
    see(phone.locator(".review-head"), "Only what changed")
    place = minus.bounding_box()
    (tree / "sums.py").write_text(edited.replace("def sum_50(a, b):\n    return a + b - 50\n", ""))
    see(phone, "Changed while this was open: sums.py")
    assert minus.bounding_box() == place
    assert phone.get_by_role("button", name="Merge…").count() == 0
    press(phone, "Show what is new")
    see(sums.get_by_role("article").filter(has_text="Why minus?"), "outdated")
    phone.get_by_label("Only what changed since my last review").check()
    see(phone, "0 of 1 read")
    see(sums.get_by_role("deletion"), "b - 50")
    press(phone, "Finish review")
    see(phone, "No file has changed since your last review")


@pytest.mark.long
def test_keys_and_search_reach_files_that_have_not_been_fetched_and_a_read_only_device_only_reads(mux, browser):
    _, tree = start_work(mux)
    for number in range(30):
        (tree / f"file{number:02}.py").write_text("".join(f"value_{number}_{line} = 1\n" for line in range(100)))
    (tree / "sums.py").write_text(SUMS.replace("b + 5\n", "b - 5\n").replace("b + 90\n", "b * 90\n"))
    web, fetched = Web(mux), []
    with device(browser, DESKTOP) as page:
        page.on("request", lambda request: "/review-file" in request.url and fetched.append(request.url))
        open_review(page, mux, web.link)
        see(page, "value_0_0")
        page.keyboard.press("/")
        page.keyboard.type("_20_77")
        page.keyboard.press("Enter")
        see(page.get_by_role("search"), "1 of 1")
        see(current := page.locator(".line.current"), "value_20_77")
        page.keyboard.press("Escape")
        page.keyboard.type("jc")
        see(sheet := page.get_by_role("dialog"), "file20.py, line 79")
        page.keyboard.type("By keys")
        page.keyboard.press("Control+Enter")
        see(page.get_by_role("article"), "not sent")
        sheet.wait_for(state="detached")
        page.keyboard.type("m")
        wait_for(lambda: page.title() and mux.client.review("a").read == ("file20.py",))
        page.get_by_role("navigation", name="Files").get_by_role("link", name="sums.py").click()
        page.keyboard.type("nn")
        see(current, "b + 90")
        assert 0 < current.bounding_box()["y"] < DESKTOP["viewport"]["height"]
        assert len(fetched) < 15
        assert page.get_by_text("value_0_0").count() == 0

        page.goto("about:blank")
        open_review(page, mux, f"{web.url}/#pair={web.new_code(read_only=True)}")
        page.get_by_text("value_0_0").click()
        page.keyboard.type("cm]")
        page.locator(":focus", has_text="file01.py").wait_for()
        see(page, "1 of 31 read")
        assert sheet.count() == page.locator(".actions button, .review input:enabled:visible").count() == 0


def test_a_task_in_review_is_accepted_only_from_its_review_and_only_as_it_was_shown(mux, phone):
    make_repository(mux.folder)
    for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
        git(mux.folder, "config", *setting)
    (mux.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
    Fake.install(mux)
    id = mux.client.add_task(
        "sh echo shown >tips", worktree="fix", run="fake", cwd=mux.folder, merge=True, review="me"
    ).id
    web = Web(mux)
    phone.goto(web.link)
    tasks, sheet = phone.get_by_role("region", name="Tasks"), phone.get_by_role("dialog")
    see(tasks, "in review")
    assert phone.get_by_role("button", name="Accept").count() == 0
    status, refusal = web.call("POST", f"/api/tasks/{id}/accept", {}, web.pair()[0])
    assert (status, mux.client.task(id).state) == (409, "in_review"), refusal
    phone.get_by_role("region", name="Needs you").get_by_role("link").click()
    see(phone.get_by_role("insertion"), "shown")
    press(phone, "Accept…")
    see(sheet, "It is then merged into main")
    (mux.root / mux.info("fix").worktree / "tips").write_text("slipped in\n")
    with pytest.raises(CcmuxError, match="has changed"):
        mux.client.accept_task(id)  # so that the task offers the new work, and only the page's tree keeps that out
    wait_for(lambda: mux.client.task(id).state == "in_review")
    press(sheet, "Accept")
    see(phone.locator("#toast"), "accept again")
    assert not (mux.folder / "tips").exists()

    mux.client.kill("fix")
    phone.go_back()
    see(phone, "0 sessions")
    press(phone, "Review")
    see(phone.get_by_role("insertion"), "slipped in")
    press(phone, "Accept…")
    phone.go_back()
    sheet.wait_for(state="detached")
    press(phone, "Review")
    press(phone, "Accept…")
    press(sheet, "Accept")
    see(phone.locator(".session header"), "merged")
    assert (mux.folder / "tips").read_text() == "slipped in\n"
