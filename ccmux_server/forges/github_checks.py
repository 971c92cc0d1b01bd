"""Reads a commit's check runs and statuses on GitHub, and finds the failure in the log of an Actions job."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from ccmux.base.text import without_colours
from ccmux_server.forges.forge import MAX_LOG_CHARACTERS, FailedCheck

CHECKS_FRAGMENT = """
fragment checks on StatusCheckRollupContextConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    __typename
    ... on CheckRun {
      databaseId name conclusion title detailsUrl
      checkSuite { app { slug } workflowRun { event workflow { id } } }
    }
    ... on StatusContext { id context state description targetUrl createdAt }
  }
}"""
_FAILED = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
_PASSED = ("SUCCESS", "NEUTRAL", "SKIPPED")

_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z "
_ERROR = re.compile(rf"^({_TIME})##\[error\].*", re.M)
_CLEAN_UP = r"Post job cleanup\.|Cleaning up orphan processes"
_FIRST_CLEAN_UP = re.compile(rf"^{_TIME}(?:{_CLEAN_UP})", re.M)
_NEXT_STEP = re.compile(rf"^{_TIME}(?:##\[group\]Run |{_CLEAN_UP})", re.M)


def judge_checks(
    nodes: Iterable[Any],
) -> tuple[Literal["none", "pending", "passed", "failed"], tuple[FailedCheck, ...]]:
    """Only the latest run of each check counts.

    A run that was cancelled, or that waits for a person, is pending: it has not passed, and no change would mend it.
    """
    latest: dict[object, tuple[str | None, FailedCheck]] = {}
    for node in sorted(filter(None, nodes), key=lambda node: node.get("databaseId") or 0):
        if node["__typename"] == "StatusContext":
            status = f"status:{node['id']}:{node['createdAt']}"
            check = FailedCheck(status, node["context"], node["targetUrl"] or "", node["description"] or "")
            latest[node["context"]] = node["state"], check
        else:
            app, run = (node["checkSuite"]["app"] or {}).get("slug"), node["checkSuite"]["workflowRun"]
            kind = "job" if app == "github-actions" else "run"
            check = FailedCheck(
                f"{kind}:{node['databaseId']}", node["name"], node["detailsUrl"] or "", node["title"] or ""
            )
            # Jobs of two workflows may have one name, and a workflow may run for both a push and a pull request.
            latest[app, run and (run["workflow"]["id"], run["event"]), node["name"]] = node["conclusion"], check
    if failed := tuple(check for result, check in latest.values() if result in _FAILED):
        return "failed", failed
    if not latest:
        return "none", ()
    return "passed" if all(result in _PASSED for result, _ in latest.values()) else "pending", ()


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
