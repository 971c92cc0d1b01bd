"""Draws tasks: the list of all, the few lines that go with the sessions, and one task's page."""

import time
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace
from rich.cells import cell_len

from ccmux.base.text import one_line, without_colours
from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import TaskState
from ccmux.wire.tasks import Task
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.model.labels import duration, full_name
from ccmux_client.model.pull_requests import comment_lines, forge_facts, pull_request_words
from ccmux_client.model.remedies import worded_reason
from ccmux_client.model.report import task_details
from ccmux_client.model.task_list import task_key
from ccmux_client.model.task_table import has_landed, is_with_forge, task_detail
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, block, cell, clip, fit, width_of, wrap
from ccmux_client.widgets.palette import Palette, StateStyle

_STATE_COLS, _AGE_COLS = 10, 6
_MAX_REASON_ROWS = 3
_MAX_ANSWER_ROWS = 6
_MAX_PAGE_CHARACTERS = 200_000


def task_style(task: TaskInfo, palette: Palette) -> StateStyle:
    """With the marks and words of the sessions."""
    if is_with_forge(task):
        return StateStyle(*(("◆", "waiting", palette.waiting) if task.waits_for_user else ("○", "pushed", DIM)))
    return {
        TaskState.NEEDS_INPUT: StateStyle("◆", "waiting", palette.waiting),
        TaskState.IN_REVIEW: StateStyle("◆", "review", palette.waiting),
        TaskState.FAILED: StateStyle("✗", "failed", palette.failed),
        TaskState.DONE: StateStyle("✓", "merged" if has_landed(task) else "done", palette.done),
        TaskState.QUEUED: StateStyle("·", "queued", DIM),
        TaskState.CANCELLED: StateStyle("■", "cancelled", DIM),
    }.get(task.state) or StateStyle("●", task.state.value, palette.busy)


def _with_keys(task: TaskInfo) -> TaskInfo:
    """The task, with a reason that names the dashboard's keys where the server's names commands."""
    return replace(task, reason=worded_reason(task.reason, task.problem, "dashboard")) if task.reason else task


def _detail(task: TaskInfo, now: float) -> str:
    retrying = task.attempts > 1 and not task.state.ended
    detail = task_detail(_with_keys(task), now, say_merged=False)
    return " · ".join(filter(None, [f"attempt {task.attempts} of {task.max_attempts}" * retrying, detail]))


class TaskTableView:
    def __init__(self) -> None:
        self._top = 0

    def draw(self, state: DashboardState, now: float, width: int, height: int) -> list[Line]:
        tasks, selected, rows = state.tasks.order, state.tasks.current, max(1, height - 1)
        at = tasks.index(selected) if selected else 0
        self._top = max(0, min(max(self._top, at + 1 - rows), at, len(tasks) - rows))
        ids = max(4, *(cell_len(full_name(task.host, task.id)) for task in tasks))
        places = min(max(7, *(cell_len(task.session or task.branch or "") for task in tasks)), width // 5)
        room = max(0, width - 4 - ids - places - _STATE_COLS - _AGE_COLS - 7)
        longest = max(cell_len(task.title) for task in tasks)
        title = room if room < 50 else min(longest + 2, room // 2)
        more = f"{self._top + 1}-{self._top + rows} of {len(tasks)} " if len(tasks) > rows else ""
        head = f"    {'task':{ids + 2}}{'session':{places + 2}}{'state':{_STATE_COLS}}{'for':>{_AGE_COLS}}  prompt"
        lines: list[Line] = [(*fit([Span(head, DIM)], width - len(more)), Span(more, DIM))]
        for task in tasks[self._top : self._top + rows]:
            look = (
                StateStyle("?", "host down", DIM) if task.host in state.feed.down else task_style(task, state.palette)
            )
            highlight = state.palette.selected if task is selected else None
            pull = f" {pull_request_words(task.pull_request, room // 2)} " if task.pull_request else ""
            own = max(0, min(title, room - len(pull)))
            left = max(0, room - own - len(pull))
            spans = [
                ("▌ " if highlight else "  ", PLAIN),
                (f"{look.mark} ", look.style),
                (cell(full_name(task.host, task.id), ids + 2), DIM),
                (cell(task.session or task.branch or "", places) + "  ", PLAIN),
                (cell(look.word, _STATE_COLS), look.style),
                (f"{duration(now - task.state_since):>{_AGE_COLS}}  ", DIM),
                (cell(task.title, own) + pull, PLAIN),
                ((cell(f" {_detail(task, now)}", left) if left else "") + " ", DIM),
            ]
            plain = highlight and highlight.reverse  # colours in reverse would be a patchwork
            lines.append(
                tuple(Span(text, (PLAIN if plain else ink) + highlight, task_key(task)) for text, ink in spans)
            )
        return block(lines, width, height)


def _brief(task: TaskInfo, palette: Palette, now: float, width: int, *, place: bool = False) -> Line:
    look, detail = task_style(task, palette), one_line(_detail(task, now))
    where = f"{one_line(task.branch or '', 30)}: " if place and task.branch else ""
    start = (
        Span(f"  {look.mark} {look.word:8} ", look.style),
        Span(f"task {one_line(full_name(task.host, task.id))}  ", DIM),
    )
    room = width - width_of(start) - 1
    title = Span(clip(where + one_line(task.title), max(room // 2, room - cell_len(detail) - 2 * bool(detail))))
    spans = (*start, title, Span(clip(f"  {detail}", room - cell_len(title.text)) * bool(detail), DIM))
    return tuple(span._replace(target=task_key(task)) for span in fit(spans, width))


def _at_most(lines: list[Line], height: int, width: int) -> list[Line]:
    if len(lines) <= height:
        return lines
    return [*lines[: height - 1], fit([Span(f"  … {len(lines) - height + 1} more: t", DIM, "t")], width)][:height]


def urgent_lines(state: DashboardState, now: float, width: int, height: int) -> list[Line]:
    """The tasks that need the user and have no session, for the top of the list of sessions."""
    return _briefs(state.tasks.urgent, state.palette, now, width, height)


def _briefs(tasks: Sequence[TaskInfo], palette: Palette, now: float, width: int, height: int) -> list[Line]:
    lines = [_brief(task, palette, now, width, place=True) for task in tasks[:height]]
    return _at_most(lines + [()] * (len(tasks) - len(lines)), height, width)


def unstarted_lines(state: DashboardState, now: float, width: int, height: int) -> list[Line]:
    """The tasks that have no session, for the end of the list of sessions."""
    tasks = state.tasks.without_session
    if not tasks or height < 2:
        return []
    return [fit([Span(" Not started", BOLD, "t")], width), *_briefs(tasks, state.palette, now, width, height - 1)]


def work_lines(state: DashboardState, info: SessionInfo | None, now: float, width: int, height: int) -> list[Line]:
    """Above a session's screen: its task, why that or its merge has failed, and the prompts that wait for it."""
    task, palette, lines = state.task, state.palette, []
    reason = info.failure.reason if info and info.failure and info.failure.source == "merge" else None
    if task and (state.showing_tasks or not task.state.ended or (info and task is state.failed_task(info))):
        reason = task_detail(_with_keys(task), now) if task.reason else None
        lines.append(_brief(replace(task, reason=None), palette, now, width))
    style = PLAIN if task and not task.state.ended else palette.failed
    rows = wrap(one_line(reason, 600), width - 5)[:_MAX_REASON_ROWS] if reason else []
    lines += [fit([Span(f"    {row}", style)], width) for row in rows]
    if pull := (info and info.pull_request) or (task and task.pull_request):
        lines.append(fit([Span(f"  pull request {pull_request_words(pull, width - 16)}")], width))
        lines += [fit([Span(f"    {one_line(text)}", DIM)], width) for text in (pull.url, pull.stale) if text]
    if task and task.can_accept and task.answer:  # a question comes at the end of an answer
        said = wrap(without_colours(task.answer).strip(), width - 7)[-_MAX_ANSWER_ROWS:]
        lines += [fit([Span("    │ ", DIM), Span(row)], width) for row in said]
    if info:
        queued = [one for one in state.tasks.of_session(info) if one.state is TaskState.QUEUED and one is not task]
        lines += [_brief(one, palette, now, width) for one in queued]
        for prompt in info.queued:
            lines.append(fit([Span("  · to send  ", DIM), Span(prompt.title)], width))
            rows = wrap(worded_reason(prompt.reason, prompt.problem, "dashboard"), width - 5) if prompt.reason else []
            lines += [fit([Span(f"    {row}")], width) for row in rows[:_MAX_REASON_ROWS]]
    return _at_most(lines, height, width)


@lru_cache(maxsize=1)
def task_text(task: Task, palette: Palette, width: int) -> list[Line]:
    look = task_style(task, palette)
    facts: Sequence[tuple[str, str | None]] = [
        ("reason", task.reason and task_detail(_with_keys(task), time.time())),
        ("session", task.session),
        ("branch", task.branch),
        ("target", task.target),
        ("commit", task.commit),
        ("attempts", f"{task.attempts} of {task.max_attempts}"),
        *forge_facts(task),
        *task_details(task),
        ("check", task.check),
        ("after", ", ".join(task.after)),
        *(("note", note) for note in task.notes),
    ]
    lines: list[Line] = [(Span(f"{'state':10}", DIM), Span(look.word, look.style))]
    for name, value in facts:
        rows = wrap(value, width - 10) if value else []
        lines += [(Span(f"{'' if y else name:10}", DIM), Span(row)) for y, row in enumerate(rows)]
    for heading, text in (("Prompt", task.text), ("Answer", task.answer), ("The check’s output", task.check_output)):
        if text:
            rest = "\n… `ccmux task show` prints the rest" * (len(text) > _MAX_PAGE_CHARACTERS)
            rows = wrap(without_colours(text[:_MAX_PAGE_CHARACTERS]).rstrip() + rest, width)
            lines += [(), (Span(heading, BOLD),), *((Span(row),) for row in rows)]
    for comment in task.held_comments:
        about, *quoted = comment_lines(comment)
        lines += [(), *((Span(row, BOLD),) for row in wrap(f"Held comment by {about}", width))]
        lines += [(Span("│ ", DIM), Span(row)) for line in quoted for row in wrap(line[2:], width - 2) or [""]]
    return lines
