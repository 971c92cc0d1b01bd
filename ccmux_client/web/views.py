"""What the page draws, as JSON. The order, the words and the numbers come from `model/`, as the dashboard's do."""

import time
import zlib
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec.structs import asdict, replace
from rich.terminal_theme import TerminalTheme

from ccmux.events import Problem, PullRequest, SessionInfo, TaskInfo
from ccmux.states import State
from ccmux.wire.driving import can_approve
from ccmux_client.model import labels
from ccmux_client.model.answers import allows
from ccmux_client.model.pull_requests import pull_request_words, web_link
from ccmux_client.model.remedies import without_commands, worded_reason
from ccmux_client.model.report import task_details
from ccmux_client.model.session_list import SessionListing
from ccmux_client.model.sessions import SessionKey, SessionModel, key_of
from ccmux_client.model.task_list import task_key
from ccmux_client.model.task_table import awaits_review, has_landed, is_with_forge
from ccmux_client.web.buttons import SESSION_BUTTONS, TASK_BUTTONS, URGENT_TASK_BUTTONS
from ccmux_client.web.remedies import BUTTONS, Case, refusing_button, remedy_buttons
from ccmux_client.widgets.screens import spans_of

Json = dict[str, Any]

_MAX_ENDED_TASKS = 50
_NO_PROBLEM = Problem("", "")


def _rgb(*colours: str) -> list[tuple[int, int, int]]:
    return [(red, green, blue) for red, green, blue in map(bytes.fromhex, colours)]


# The screen is dark in both of the page's themes, since most agents choose their colours for a dark terminal.
_BACKGROUND, _FOREGROUND = _rgb("14161a", "dfe2e7")
_THEME = TerminalTheme(
    _BACKGROUND,
    _FOREGROUND,
    _rgb("30343c", "f47c7c", "6fcf8e", "e9c46a", "7aa9f7", "cf9bf0", "63cdda", "c5c9d1"),
    _rgb("7d8490", "ff9d9d", "93e6ac", "f7dc8f", "a0c3ff", "e2bbfb", "8ee3ed", "ffffff"),
)


class InboxView:
    """The page's picture of all hosts. A session is told of only by its uid, which is random."""

    def __init__(self, model: SessionModel, problems: list[str], *, demo: bool) -> None:
        everything, listing = model.sessions(), SessionListing()
        down = model.down
        listing.update(everything, down)
        self._model, self._infos = model, {key_of(info): info for info in everything}
        in_review = {SessionKey(task.host, task.uid or "") for task in model.tasks.all() if awaits_review(task)}
        self.sessions = {
            info.uid: _session_view(info, listing.project_of(info), info.host in down, demo=demo)
            | self._troubles(info)
            | {"in_review": key_of(info) in in_review}
            for info in everything
        }
        unreachable = [f"{host or 'ccmux'} cannot be reached: {reason}" for host, reason in down.items()]
        outdated = [
            f"the server on {host or 'your computer'} is too old to say what needs you; restart it"
            for host in sorted(model.outdated, key=str)
        ]
        self.layout = {
            "urgent": [info.uid for info in listing.urgent],
            "groups": [{"title": title, "uids": [info.uid for info in group]} for title, group in listing.groups],
            "problems": [without_commands(line) for line in problems + unreachable + outdated],
        }
        urgent = {task_key(task): task for task in model.urgent_tasks()}
        tasks = [task for task in model.tasks.all() if task_key(task) not in urgent]
        ended = sorted((task for task in tasks if task.state.ended), key=lambda task: -task.state_since)
        listed = [task for task in tasks if not task.state.ended] + ended[:_MAX_ENDED_TASKS]
        self.tasks = [self._task(task, task_key(task) in urgent) for task in (*urgent.values(), *listed)]

    def _task(self, task: TaskInfo, urgent: bool) -> Json:
        view = _task_view(task, urgent)
        if not (task.reason or task.can_accept):
            return view
        info = self._infos.get(SessionKey(task.host, task.uid or ""))
        said = self._explained(task.reason or "", task.problem, info, task)
        reply = BUTTONS["reply"](Case(_NO_PROBLEM, info)) if task.can_accept else None
        if awaits_review(task):
            href = f"#/session/{info.uid}/changes" if info else _own_page(task)
            review = {"kind": "link", "label": "Review", "href": href}
            return view | {"reason": said["text"] or None, "buttons": [review, *view["buttons"]], "review_href": href}
        buttons = {button["label"]: button for button in (reply, *said["buttons"], *view["buttons"]) if button}
        return view | {"reason": said["text"] or None, "buttons": list(buttons.values())}

    def _troubles(self, info: SessionInfo) -> Json:
        """The session's failure and its queued prompts, each with the buttons of its remedy."""
        failure = None
        if info.failure and (task := self._model.tasks.get(info.failure.task or "", info.host)):
            failure = self._explained(task.reason or "", task.problem, info, task)
            failure["text"] = f"task {task.id}: {failure['text']}"
        elif info.failure:
            failure = self._explained(info.failure.reason, info.failure.problem, info)
        queued = [
            {"id": one.id, "title": one.title, **self._explained(one.reason or "", one.problem, info)}
            for one in info.queued
        ]
        return {"failure": failure, "queued": queued}

    def _explained(
        self, reason: str, problem: Problem | None, info: SessionInfo | None, task: TaskInfo | None = None
    ) -> Json:
        case = Case(problem or _NO_PROBLEM, info, task, reason).about_named_session(self._infos.values())
        return {"text": worded_reason(reason, problem, "page"), "buttons": remedy_buttons(case)}


def _own_page(task: TaskInfo) -> str:
    return f"#/task/{task.id}?{urlencode({'host': task.host or ''})}"


def _pull_request_view(pull: PullRequest | None) -> Json | None:
    if pull is None:
        return None
    stale = pull.stale and without_commands(pull.stale)
    shown = {"words": pull_request_words(pull), "href": web_link(pull.url), "stale": stale}
    return shown | {"number": pull.number, "is_open": pull.state == "open"}


@lru_cache(maxsize=2048)
def _task_view(task: TaskInfo, urgent: bool) -> Json:
    buttons = (*TASK_BUTTONS, *URGENT_TASK_BUTTONS) if urgent else TASK_BUTTONS
    return asdict(task) | {
        "urgent": urgent,
        "pull_request": _pull_request_view(task.pull_request),
        "is_with_forge": is_with_forge(task) and not task.waits_for_user,
        "own_page": _own_page(task) if is_with_forge(task) else None,
        "word": "merged" if has_landed(task) else task.state.replace("_", " "),
        "details": [f"{label}: {text}" for label, text in task_details(task)],
        "buttons": [button.view(task) for button in buttons if button.suits(task)],
    }


def _without_advice(info: SessionInfo) -> SessionInfo:
    """A row says why its session needs the user. A task's reason goes on with advice for the command line."""
    if info.attention_reason is None or info.confirmation:
        return info
    return replace(info, attention_reason=without_commands(info.attention_reason))


def _session_view(info: SessionInfo, project: str, stale: bool, *, demo: bool) -> Json:
    view: Json = {
        "info": info,
        "name": labels.name_of(info),
        "project": project,
        "word": labels.state_word(info),
        "since": labels.since(info),
        "doing": labels.doing(_without_advice(info), time.time()),
        "busy": labels.is_busy(info),
        "buttons": [button.view(info) for button in SESSION_BUTTONS if button.suits(info) and not demo],
        "stale": stale,
        "pull_request": _pull_request_view(info.pull_request),
        "tokens": labels.count(info.usage.total) if info.usage else None,
        "context": labels.context_gauge(info),
    }
    if (asked := info.confirmation) and asked.kind == "other" and not asked.options and not demo:
        view["buttons"].append(refusing_button(info))  # a menu or a view, such as that of `/usage`
    if (request := info.confirmation) and info.state is State.AWAITING_CONFIRMATION:
        view["request"] = {
            "id": request.id,
            "kind": request.kind,
            "title": labels.request_title(info, request),
            "version": zlib.crc32(msgspec.json.encode(request)),
            "options": [asdict(option) | {"allows": allows(request, option)} for option in request.options],
            "can_approve": can_approve(request),
        }
    return view


@lru_cache(maxsize=2048)
def row_view(row: str) -> list[tuple[str, str]]:
    """A screen's row as runs of text, each with its CSS, which holds nothing but colours and attributes."""
    return [(span.text, span.style.get_html_style(_THEME) if span.style else "") for span in spans_of(row, True)]
