"""Pull requests on the page, against the mock of GitHub."""

import pytest

from tests.support.night import MARKUP
from tests.support.repository import commit
from tests.support.tasks import reaches
from tests.support.team import team_of
from tests.support.web import Web, fits, open_tab, press, see

pytestmark = pytest.mark.slow


def test_a_push_takes_only_the_work_in_view(mux, phone):
    with team_of(mux) as team:
        folder, sheet = team.worktree(name="a"), phone.get_by_role("dialog")
        commit(folder, "tips", "shown\n")
        phone.goto(Web(mux).link)
        phone.get_by_role("link").click()
        open_tab(phone, "Changes")
        press(phone, "Open PR…")
        commit(folder, "tips", "slipped in\n")
        press(sheet, "Push")
        see(phone, "read the changes as they are now")
        assert "fix" not in team.forge.branches()
        press(phone, "Show what is new")
        team.colleague_pushes("main", "theirs")
        press(phone, "Sync with the remote…")
        press(sheet, "Sync")
        see(phone, "fix is up to date with origin/main")
        phone.reload()
        see(phone, "slipped in")
        press(phone, "Open PR…")
        press(sheet, "Push")
        link = phone.get_by_role("link", name="Pull request #1 open", exact=True)
        assert link.get_attribute("href") == mux.info("a").pull_request.url
        fits(phone)


@pytest.mark.long
def test_a_task_lands_as_a_pull_request_and_needs_the_user_only_for_a_strangers_comment(mux, phone):
    with team_of(mux) as team:
        team.worktree()
        sheet = phone.get_by_role("dialog")
        mux.configure("{tasks: {run: fake}, forges: {poll_seconds: 0.2}}")
        phone.goto(Web(mux).link)
        press(phone, "Add a task")
        sheet.get_by_label("What is to be done").fill("sh touch b")
        sheet.get_by_label("Branch", exact=True).fill("other")
        for label in ("Merge when it is done", "Land it as a pull request"):
            sheet.get_by_label(label).check()
        press(sheet, "Add task")
        tasks = phone.get_by_role("region", name="Tasks")
        see(tasks, "Pull request #1 open")
        assert not reaches(mux, "1", "in_review").merge
        see(phone, "Nothing needs you")
        assert tasks.get_by_role("button").all_inner_texts() == ["Cancel"]
        team.forge.comment(1, MARKUP, author="stranger")
        press(tasks, "Show the comments")
        see(tasks, MARKUP)
        assert phone.locator("img").count() == 0
        fits(phone)
        press(phone, "Report", role="link")
        assert phone.get_by_role("link", name="/pull/1").get_attribute("rel") == "noopener noreferrer"
        fits(phone)
