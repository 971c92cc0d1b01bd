"""The words of a report on tasks, the same on the command line, in the dashboard and on the page."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ccmux.base.text import counted, one_line, plain_text, without_colours
from ccmux.events import TaskInfo
from ccmux.states import TaskState
from ccmux.wire.task_reports import DEFAULT_PERIOD_S, ReportedTask, TaskReport, TestChange
from ccmux.wire.tasks import TaskAttempt
from ccmux_client.model.labels import count, dollars, duration, reset_time
from ccmux_client.model.pull_requests import forge_facts
from ccmux_client.model.remedies import Interface, without_commands, worded_reason
from ccmux_client.model.task_table import fallback_words, has_landed, task_detail, under_way

PERIODS = {"12 hours": DEFAULT_PERIOD_S, "24 hours": 86400.0, "7 days": 7 * 86400.0}
"""What the dashboard and the page offer, with the default first."""
_MAX_NAMED = 5
_MAX_COMMITS = 10
_OUTCOMES = {"check_failed": "its check failed", "hook_refused": "a hook refused", "limit": "it reached a limit"}
_STATES = {"needs_input": "waiting"}


class ReportFact(NamedTuple):
    """One line about a task. A `warning` is what the user should look at. `more` is an agent's or a check's text."""

    label: str
    text: str
    kind: Literal["plain", "warning", "answer", "output"] = "plain"
    more: str = ""


def headline(report: TaskReport) -> list[str]:
    """Which tasks there are, what has landed, and what was spent."""
    totals, start = report.totals, time.strftime("%a %b %d %H:%M", time.localtime(report.since))
    if not report.tasks:
        return [f"No tasks since {start}."]

    def total(name: str, known: str, noun: str) -> str:
        if getattr(totals, name) is None:
            return f"{noun} unknown"
        ids = totals.unknown.get(name)
        return f"at least {known} (unknown for {'task' if len(ids) == 1 else 'tasks'} {_some(ids)})" if ids else known

    states = ", ".join(f"{number} {_state_word(state)}" for state, number in totals.states.items())
    landed = f"{counted(totals.commits or 0, 'commit')}, +{totals.lines_added} −{totals.lines_removed}"
    spent = (
        total("cost", dollars(totals.cost or 0), "cost"),
        total("tokens", f"{count(totals.tokens or 0)} tokens", "tokens"),
        total("worked_seconds", f"{duration(totals.worked_seconds or 0)} of work", "time"),
    )
    return [
        f"{counted(len(report.tasks), 'task')} since {start}: {states}",
        f"Landed: {'nothing' if totals.commits == 0 else total('commits', landed, 'commits and lines')}",
        f"Spent: {', '.join(spent)}",
    ]


def sections(report: TaskReport) -> dict[str, list[ReportedTask]]:
    """The tasks under their headings, in the server's order."""
    found: dict[str, list[ReportedTask]] = {}
    for task in report.tasks:
        found.setdefault(_heading(task), []).append(task)
    return found


def _heading(task: ReportedTask) -> str:
    if task.needs_you:
        return "Needs you"
    if task.state is TaskState.CANCELLED:
        return "Cancelled"
    if task.tests_deleted or task.tests_changed or task.refused_hosts:
        return "Worth a look"
    return "Done" if task.state.ended else "Not finished"


def task_word(task: TaskInfo) -> str:
    return "merged" if has_landed(task) else _state_word(task.state.value)


def _state_word(state: str) -> str:
    return _STATES.get(state, state.replace("_", " "))


def task_facts(task: ReportedTask, now: float, interface: Interface | None = None) -> list[ReportFact]:
    """Without an `interface`, remedies are those of the command line."""
    reason = task.reason and (worded_reason(task.reason, task.problem, interface) if interface else task.reason)
    reason = reason or (task_detail(task, now) if task.state is TaskState.QUEUED else None)
    since = f"since {time.strftime('%a %b %d %H:%M', time.localtime(task.state_since))}, before this period"
    facts = [
        ReportFact("why", " · ".join(filter(None, [reason, reset_time(task, now)])), _kind(task.needs_you)),
        ReportFact(task_word(task), since * task.earlier),
        *(ReportFact(label, text, _kind(label == "stale")) for label, text in forge_facts(task)),
        ReportFact("held", _held(task, interface), "warning"),
        ReportFact("tests", _tests("deleted", task.tests_deleted), "warning"),
        ReportFact("tests", _tests("changed", task.tests_changed), "warning"),
        *(ReportFact("refused", f"{one.host}. {one.remedy}", "warning") for one in task.refused_hosts or ()),
        ReportFact("refused", "unknown, since the event log lacks that time" * (task.refused_hosts is None)),
    ]
    if task.attempts or task.history or task.work_unknown:
        commits = [f"{id[:7]} {subject}" for id, subject in zip(task.commits or (), task.subjects or (), strict=True)]
        facts += [
            ReportFact("work", _work(task)),
            *(ReportFact("commit", line) for line in commits[:_MAX_COMMITS]),
            ReportFact("commit", f"and {len(commits) - _MAX_COMMITS} more" * (len(commits) > _MAX_COMMITS)),
            ReportFact("tests", _tests("added", task.tests_added)),
            ReportFact("spent", spent_words(task, task.worked_seconds)),
            *(_attempt(one, task) for one in task.history),
        ]
    facts += [ReportFact(label, text) for label, text in _terms(task)]
    facts += [ReportFact("note", without_commands(note) if interface == "page" else note) for note in task.notes]
    facts.append(ReportFact("review", "", "answer", _as_text(task.review)))
    facts.append(ReportFact("answer", "", "answer", _as_text(task.answer)))
    return [fact._replace(text=one_line(fact.text)) for fact in facts if fact.text or fact.more]


def spent_words(task: TaskInfo, seconds: float | None) -> str:
    cost = "cost unknown" if task.cost is None else "at least " * bool(task.unpriced_models) + dollars(task.cost)
    unpriced = f" (no price for {', '.join(task.unpriced_models)})" * bool(task.unpriced_models)
    tokens = f"{count(task.usage.total)} tokens" if task.usage else "tokens unknown"
    return f"{cost}{unpriced}, {tokens}, {'time unknown' if seconds is None else f'{duration(seconds)} of work'}"


def task_details(task: TaskInfo) -> list[tuple[str, str]]:
    """For a list or a task's page: what it has spent and the terms that it runs under, each with its label."""
    return [("spent", spent_words(task, task.worked_seconds or None))] * bool(task.attempts) + _terms(task)


def _terms(task: TaskInfo) -> list[tuple[str, str]]:
    limits = (
        task.max_cost and dollars(task.max_cost),
        task.max_tokens and f"{count(task.max_tokens)} tokens",
        task.max_time and f"{task.max_time:,.10g} s of work",
    )
    terms = {
        "sandbox": task.sandbox and "yes" + ", and its agent does not ask" * task.unattended,
        "limits": ", ".join(limit for limit in limits if limit),
        "reviewer": ", and then ".join(filter(None, [task.reviewer, "you" * task.needs_accept])),
        "fallback": fallback_words(task),
        "group": task.group and f"{task.group}, in which several agents have the same task",
        "builds on": task.on and f"task {task.on}",
        "removes": task.remove and not task.state.ended and "its worktree, once the work has landed",
    }
    return [(label, text) for label, text in terms.items() if text]


def short_text(fact: ReportFact, most: int) -> tuple[list[str], int]:
    """Some lines of the fact's text, and how many are left out. An answer's start counts, and an output's end."""
    lines = fact.more.split("\n") if fact.more else []
    return lines[:most] if fact.kind == "answer" else lines[-most:], max(0, len(lines) - most)


def _kind(warns: bool) -> Literal["plain", "warning"]:
    return "warning" if warns else "plain"


def _held(task: ReportedTask, interface: Interface | None) -> str:
    if not task.held_comments:
        return ""
    where = "the pull request has the text" if interface == "page" else f"`ccmux task show {task.id}` has the text"
    return f"{counted(len(task.held_comments), 'comment')} that its agent was not given; {where}"


def _work(task: ReportedTask) -> str:
    otherwise = "merged since it ended" if task.merged_since else f"on {task.branch}, not merged"
    place = f"merged into {task.target}" if task.commit else otherwise
    if task.commits is None:
        return "; ".join(filter(None, [task.commit and place, f"unknown: {task.work_unknown}"]))
    if not task.files_changed and not task.commits:
        return "no changes"
    commits = counted(len(task.commits), "commit") + " and uncommitted files" * bool(task.uncommitted)
    lines = f"+{task.lines_added} −{task.lines_removed} in {counted(task.files_changed or 0, 'file')}"
    return f"{commits if task.commits else 'uncommitted files'}, {lines}, {place}"


def _attempt(attempt: TaskAttempt, task: TaskInfo) -> ReportFact:
    outcome = attempt.outcome or under_way(task)
    words = attempt.reason and without_commands(attempt.reason)
    said = words or _OUTCOMES.get(outcome, outcome.replace("_", " "))
    output = None if outcome in ("passed", "conflict", "rejected") else attempt.check_output  # its check has passed
    return ReportFact(f"attempt {attempt.number}", said, "output", _as_text(output))


def _tests(verb: str, files: Sequence[TestChange] | None) -> str:
    places = [f"{_some(one.names)} in {one.path}" if one.names else one.path for one in files or ()]
    return f"{verb} {_some(places, '; ')}" if places else ""


def _some(names: Sequence[str], between: str = ", ") -> str:
    return between.join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)


def _as_text(text: str | None) -> str:
    return plain_text(without_colours(text or "")).strip("\n").rstrip()
