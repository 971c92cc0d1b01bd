"""Turns a problem into the page's buttons. `model/remedies.py` names them, and `page/js/buttons.js` draws them.

A button with no `kind` sends a request. With `again`, the page then repeats whatever was refused.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from ccmux.base.text import without_colours
from ccmux.events import Problem, SessionInfo, TaskInfo
from ccmux_client.model.remedies import REMEDIES
from ccmux_client.web.buttons import ACCEPT, DISMISS, INTERRUPT, REPLACE, RESUME, RETRY, Button, task_path

Json = dict[str, Any]

_MAX_OUTPUT_CHARACTERS = 4000


class Project(NamedTuple):
    host: str | None
    folder: str

    def path(self, name: str) -> str:
        """That of one of its routes, which are in `projects.py`."""
        return f"/api/project/{name}?{urlencode({'host': self.host or '', 'folder': self.folder})}"


@dataclass(frozen=True)
class Case:
    """A problem, and where it arose. `reason` has the command line's words, and `detail` is the error's."""

    problem: Problem
    session: SessionInfo | None
    task: TaskInfo | None = None
    reason: str = ""
    detail: str = ""
    project: Project | None = None

    def about_named_session(self, sessions: Iterable[SessionInfo]) -> "Case":
        """A problem may name another session than the one where it arose, such as one at work in the same folder."""
        name, own = self.problem.facts.get("session"), self.session
        if own is None or name in (None, own.name):
            return self
        return replace(self, session=next((one for one in sessions if (one.host, one.name) == (own.host, name)), None))


def output_end(output: str) -> str:
    return without_colours(output)[-_MAX_OUTPUT_CHARACTERS:].strip()


def remedy_buttons(case: Case) -> list[Json]:
    if remedy := REMEDIES.get(case.problem.name):
        names = remedy.buttons
    else:  # Whatever the command line would have the user do with git, the agent can do.
        names = ("ask", "again") if re.search(r"; .*`git ", case.reason) else ()
    return [button for name in names if (button := BUTTONS[name](case))]


def _for_session(make: Callable[[Case, SessionInfo], Json | None]) -> Callable[[Case], Json | None]:
    return lambda case: make(case, case.session) if case.session else None


def _link(label: str, tab: str, field: str | None = None) -> Callable[[Case], Json | None]:
    """Where the page shows a form that has the `field`, the button leads there instead."""
    return _for_session(
        lambda _, info: {"kind": "link", "label": label, "href": f"#/session/{info.uid}/{tab}", "field": field}
    )


def _session_request(button: Button[SessionInfo], *, again: bool = True) -> Callable[[Case], Json | None]:
    return _for_session(lambda _, info: button.view(info) | {"icon": None, "again": again})


def _task_request(button: Button[TaskInfo]) -> Callable[[Case], Json | None]:
    return lambda case: button.view(case.task) if case.task and button.suits(case.task) else None


def _output_source(case: Case) -> Json | None:
    """The `text` of a failed command's output, or the `path` that gives it."""
    if case.task:
        return {"path": task_path(case.task, "output")}
    return {"text": output_end(case.detail)} if case.detail else None


def _output(case: Case) -> Json | None:
    return (source := _output_source(case)) and {"kind": "output", "label": "Show the output", "output": source}


def _held_comments(case: Case) -> Json | None:
    if case.task is None:
        return None
    return {"kind": "output", "label": "Show the comments", "output": {"path": task_path(case.task, "held-comments")}}


def _ask(case: Case, info: SessionInfo) -> Json:
    problem, remedy = case.problem, REMEDIES.get(case.problem.name)
    prompt = case.reason
    with contextlib.suppress(KeyError):
        prompt = f"{problem.cause}. {remedy.ask.format_map(problem.facts)}" if remedy else prompt
    written = problem.facts.get("prompt") or (case.detail if problem.name == "conflict" else None)
    return {
        "kind": "ask",
        "label": "Ask the agent to fix it",
        "uid": info.uid,
        "prompt": written or prompt[:1].upper() + prompt[1:],
        "output": _output_source(case) if remedy and "output" in remedy.buttons else None,
    }


def _restart(case: Case, info: SessionInfo) -> Json | None:
    if (line := case.problem.facts.get("resume")) is None:
        return BUTTONS["screen"](case)
    path = f"/api/sessions/{info.uid}/restart"
    return {"label": "Start the agent again", "done": "Started", "path": path, "body": {"line": line}}


def _trust(case: Case) -> Json | None:
    info = case.session
    if (project := Project(info.host, info.repository or info.project) if info else case.project) is None:
        return None
    return {"kind": "trust", "label": "Read and trust…", "href": project.path("commands"), "to": project.path("trust")}


def refusing_button(info: SessionInfo) -> Json | None:
    """Dismisses the dialog that is open now, and no later one."""
    if info.confirmation is None:
        return None
    path, body = f"/api/sessions/{info.uid}/deny", {"id": info.confirmation.id}
    return {"label": "Dismiss", "done": "Dismissed", "path": path, "body": body}


BUTTONS: dict[str, Callable[[Case], Json | None]] = {
    "accept": _task_request(ACCEPT),
    "again": lambda case: BUTTONS["retry"](case) if case.task else {"kind": "again", "label": "Try again"},
    "ask": _for_session(_ask),
    "changes": _link("Show the changes", "changes"),
    "comments": _held_comments,
    "dismiss": _session_request(DISMISS),
    "interrupt": _session_request(INTERRUPT, again=False),
    "message": _link("Enter a message", "changes", "message"),
    "output": _output,
    "refuse": _for_session(lambda _, info: refusing_button(info)),
    "replace": _session_request(REPLACE),
    "reply": _link("Reply", "chat?prompt"),
    "request": _link("Show the request", "chat"),
    "restart": _for_session(_restart),
    "resume": _session_request(RESUME),
    "retry": _task_request(RETRY),
    "screen": _link("Show the screen", "screen"),
    "target": _link("Name the branch", "changes", "into"),
    "trust": _trust,
}
