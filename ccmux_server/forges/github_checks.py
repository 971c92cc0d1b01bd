"""Reads a commit's check runs and statuses on GitHub, and finds the failure in the log of an Actions job."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from ccmux.base.text import without_colours
from ccmux_server.forges.forge import MAX_LOG_CHARACTERS, FailedCheck
from ccmux_server.forges.github_api import GitHubApi

CHECKS_FRAGMENT = """
fragment checks on StatusCheckRollupContextConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    __typename
    ... on CheckRun {
      id databaseId name conclusion title detailsUrl
      checkSuite { app { slug } workflowRun { event workflow { id } } }
    }
    ... on StatusContext { id context state description targetUrl createdAt }
  }
}"""
_ANNOTATIONS = """
query($ids: [ID!]!) { nodes(ids: $ids) { ... on CheckRun { annotations(first: 50) { nodes { message } } } } }"""
_ACTIONS = "github-actions"
_FAILED = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
_PASSED = ("SUCCESS", "NEUTRAL", "SKIPPED")

_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z "
_ERROR = re.compile(rf"^({_TIME})##\[error\].*", re.M)
_CLEAN_UP = r"Post job cleanup\.|Cleaning up orphan processes"
_FIRST_CLEAN_UP = re.compile(rf"^{_TIME}(?:{_CLEAN_UP})", re.M)
_NEXT_STEP = re.compile(rf"^{_TIME}(?:##\[group\]Run |{_CLEAN_UP})", re.M)


def latest_runs(nodes: Iterable[Any]) -> list[Any]:
    """GitHub also lists the runs of a check that a later run has replaced."""
    latest: dict[object, Any] = {}
    for node in sorted(filter(None, nodes), key=lambda node: node.get("databaseId") or 0):
        if node["__typename"] == "StatusContext":
            latest[node["context"]] = node
        else:
            # Jobs of two workflows may have one name, and a workflow may run for both a push and a pull request.
            run = node["checkSuite"]["workflowRun"]
            latest[_app_of(node), run and (run["workflow"]["id"], run["event"]), node["name"]] = node
    return list(latest.values())


async def mark_timed_out(api: GitHubApi, runs: Iterable[Any]) -> None:
    """Actions calls a job that has reached its time limit cancelled. Only an annotation tells the two apart."""
    cancelled = [run for run in runs if run.get("conclusion") == "CANCELLED" and _app_of(run) == _ACTIONS][:100]
    if not cancelled:
        return
    found = await api.query(_ANNOTATIONS, ids=[run["id"] for run in cancelled])
    for run, node in zip(cancelled, found["nodes"], strict=True):
        for note in filter(None, ((node or {}).get("annotations") or {}).get("nodes", ())):
            if "exceeded the maximum execution time" in note["message"]:
                run.update(conclusion="TIMED_OUT", title=note["message"])


def judge_checks(runs: list[Any]) -> tuple[Literal["none", "pending", "passed", "failed"], tuple[FailedCheck, ...]]:
    """A run that was cancelled, or that waits for a person, is pending: it has not passed, and no change mends it."""
    results = [run.get("conclusion") or run.get("state") for run in runs]
    if failed := tuple(_as_failed(run) for run, result in zip(runs, results, strict=True) if result in _FAILED):
        return "failed", failed
    if not runs:
        return "none", ()
    return "passed" if all(result in _PASSED for result in results) else "pending", ()


def _app_of(run: Any) -> str | None:
    return (run["checkSuite"]["app"] or {}).get("slug")


def _as_failed(run: Any) -> FailedCheck:
    if run["__typename"] == "StatusContext":
        status = f"status:{run['id']}:{run['createdAt']}"
        return FailedCheck(status, run["context"], run["targetUrl"] or "", run["description"] or "")
    kind = "job" if _app_of(run) == _ACTIONS else "run"
    return FailedCheck(f"{kind}:{run['databaseId']}", run["name"], run["detailsUrl"] or "", run["title"] or "")


def failure_in(download: bytes, failed_step_start: str) -> str:
    """The part of a job's log that ends with the last error of the step that failed. A log may be large: use a thread.

    An earlier step that was allowed to fail has errors too, and so may a later one. `failed_step_start` is a time as
    the API gives it, to the second, or is empty.
    """
    log = download.decode("utf-8-sig", errors="replace")
    if first := next((error for error in _ERROR.finditer(log) if error[1][:19] >= failed_step_start[:19]), None):
        next_step = _NEXT_STEP.search(log, first.end())
        end = max(
            error.end() for error in _ERROR.finditer(log, first.start(), next_step.start() if next_step else len(log))
        )
    else:
        end = clean_up.start() if (clean_up := _FIRST_CLEAN_UP.search(log)) else len(log)
    tail = log[max(0, end - 16 * MAX_LOG_CHARACTERS) : end].replace("\r\n", "\n")
    return without_colours(re.sub(rf"(?m)^{_TIME}", "", tail)).rstrip()[-MAX_LOG_CHARACTERS:]
