"""The words for a pull request, its comments and its issue, the same in every interface."""

import re
from collections.abc import Iterator

from ccmux.base.text import one_line
from ccmux.events import PullRequest, TaskInfo
from ccmux.wire.pull_requests import ForgeComment, Pushed, Synced
from ccmux_client.model.request_lines import visible

_STALE = "forge not reached"
_MOST_PRESSING_FIRST = (
    *(_STALE, "conflicts", "checks failed", "changes requested", "checks pending"),
    *("draft", "approved", "checks passed"),
)
_WEB_URL = re.compile(r"https?://[!-~]+", re.IGNORECASE | re.ASCII)


def _facts(pull: PullRequest) -> list[str]:
    if pull.state != "open":
        return [pull.state]
    facts = ["draft" if pull.draft else "open", f"checks {pull.checks}" * (pull.checks != "none")]
    facts += [pull.review.replace("_", " ") * (pull.review != "none"), "conflicts" * pull.conflicts]
    return [fact for fact in (*facts, _STALE * bool(pull.stale)) if fact]


def pull_request_words(pull: PullRequest, room: int | None = None) -> str:
    """Such as `#12 open, checks failed, approved`. If that needs more `room`, it has only the most pressing fact."""
    facts = _facts(pull)
    whole = one_line(f"#{pull.number} {', '.join(facts)}")
    if room is None or len(whole) <= room:
        return whole
    return one_line(f"#{pull.number} {next((fact for fact in _MOST_PRESSING_FIRST if fact in facts), facts[0])}")


def web_link(url: str) -> str | None:
    """A forge supplies the URL, and a page must not link to one that runs a script or opens another program."""
    return url if _WEB_URL.fullmatch(url) else None


def forge_facts(task: TaskInfo) -> list[tuple[str, str]]:
    """A task's pull request and issue, each line with its label."""
    facts = {"pr": "one is opened once the check has passed" * (task.pr and not task.state.ended)}
    if pull := task.pull_request:
        facts = {"pr": pull_request_words(pull), "link": pull.url, "stale": pull.stale or ""}
    facts["issue"] = f"#{task.issue}" if task.issue else ""
    return [(label, one_line(text)) for label, text in facts.items() if text]


def issue_branch(number: int) -> str:
    """The branch of a task for an issue, unless the user names a branch or a session."""
    return f"issue-{number}"


def quoted_lines(text: str) -> list[str]:
    """Somebody else's text with nothing hidden. The bar keeps its lines from passing for those of ccmux."""
    return [f"│ {line}" for line in visible(text.replace("\r\n", "\n")).split("\n")]


def comment_lines(comment: ForgeComment) -> Iterator[str]:
    place = f" on {comment.path}{f':{comment.line}' if comment.line else ''}" if comment.path else ""
    rights = "" if comment.may_write else " (may not write to the repository)"
    yield visible(one_line(f"{comment.author}{rights}{place}  {comment.url}"))
    yield from quoted_lines(comment.text.rstrip("\r\n"))


def push_result(pushed: Pushed) -> str:
    number, commit = pushed.pull_request.number, pushed.commit[:7]
    if pushed.already and not pushed.opened:
        return one_line(f"pull request #{number} already has all the work of {pushed.branch}")
    checked = f"`{one_line(pushed.check, 60)}` passed" if pushed.check else "no check was run"
    verb = "opened" if pushed.opened else "updated"
    return one_line(f"{verb} pull request #{number} from {pushed.branch} into {pushed.base}, at {commit}; {checked}")


def sync_result(synced: Synced) -> str:
    if synced.already:
        return one_line(f"{synced.branch} is already up to date with {synced.upstream}")
    return one_line(f"{synced.branch} is up to date with {synced.upstream}, now at {synced.commit[:7]}")
