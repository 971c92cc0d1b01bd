"""What a device can read of a session or a task, and do to it. The function of each route runs in a thread."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import State
from ccmux.wire.driving import QueuePrompt, WithdrawPrompt
from ccmux.wire.history import LogEntry
from ccmux.wire.merging import Merged
from ccmux.wire.preview import Look
from ccmux.wire.tasks import Task
from ccmux_client.client import PooledClient
from ccmux_client.model.answers import whole_request
from ccmux_client.model.pull_requests import comment_lines
from ccmux_client.model.remedies import without_commands
from ccmux_client.model.request_lines import request_lines
from ccmux_client.model.sessions import key_of
from ccmux_client.web.bodies import (
    ConversationQuery,
    DenyBody,
    DialogBody,
    IdBody,
    LookBody,
    MergeBody,
    OptionBody,
    PromptBody,
    RestartBody,
    TaskBody,
    TreeBody,
    json_response,
    read_body,
)
from ccmux_client.web.buttons import SESSION_BUTTONS, TASK_BUTTONS, URGENT_TASK_BUTTONS, Button
from ccmux_client.web.hub import Hub
from ccmux_client.web.markdown import markdown_tree
from ccmux_client.web.remedies import output_end

_SEND_TIMEOUT_S = 20.0
_RESULT_TIMEOUT_S = 2.0
_PARSING_S = 2.0
ONLY_RECORDINGS = "these are only recordings; for an agent of your own, run `ccmux new claude` and `ccmux web`"


def _session_route(
    method: str, name: str, action: Callable[..., object], body: type[Struct] | None = None, *, in_demo: bool = True
) -> Route:
    """Serves a function of the client, the session and any body, at `/api/sessions/UID/NAME`."""

    async def endpoint(request: Request) -> Response:
        hub: Hub = request.app.state.hub
        given = (await read_body(request, body),) if body else ()
        info = hub.find(request.path_params["uid"])
        if hub.demo and not in_demo:
            raise CcmuxError(ONLY_RECORDINGS)
        request.state.session = info
        reply = await hub.call(request.state.device, info.host, lambda client: action(client, info, *given))
        return respond(reply)

    return Route(f"/api/sessions/{{uid}}/{name}", endpoint, methods=[method])


def _session_button_route(button: Button[SessionInfo]) -> Route:
    return _session_route("POST", button.name, lambda client, info: button.request(client, info.uid), in_demo=False)


def find_task(request: Request) -> TaskInfo:
    """The task that a route's address names. Unlike a uid, a task's id is unique only on its host."""
    feed = request.app.state.hub.feed
    task: TaskInfo | None = feed.tasks.get(request.path_params["id"], request.query_params.get("host") or None)
    if task is None:
        raise NotFound("there is no such task any more")
    request.state.session = next((info for info in feed.sessions() if key_of(info) == (task.host, task.uid)), None)
    return task


def _task_route(method: str, name: str, action: Callable[..., object], body: type[Struct] | None = None) -> Route:
    """Serves a function of the client, the task's id and any body, at `/api/tasks/ID/NAME`."""

    async def endpoint(request: Request) -> Response:
        hub: Hub = request.app.state.hub
        task = find_task(request)
        given = (await read_body(request, body),) if body else ()
        return respond(await hub.call(request.state.device, task.host, lambda client: action(client, task.id, *given)))

    return Route(f"/api/tasks/{{id}}/{name}", endpoint, methods=[method])


def respond(reply: object) -> Response:
    """The page shows a reply's `notes`, which the server words for the command line."""
    if isinstance(reply, Task | Merged):
        reply = replace(reply, notes=tuple(map(without_commands, reply.notes)))
    return json_response({} if reply is None else reply)


def _answer(client: PooledClient, info: SessionInfo, body: OptionBody) -> object:
    return client.answer(info.uid, body.option, id=body.id, text=body.text)


def _deny(client: PooledClient, info: SessionInfo, body: DenyBody) -> object:
    return client.deny(info.uid, id=body.id, reason=body.reason)


def _request_lines(client: PooledClient, info: SessionInfo) -> object:
    if info.confirmation is None:
        raise CcmuxError(f"session {info.name} has no dialog open")
    request = whole_request(client, info, info.confirmation)
    return {"id": request.id, "complete": request.complete, "form": request.form, "lines": request_lines(request)}


def _send(client: PooledClient, info: SessionInfo, body: PromptBody) -> object:
    return client.send(info.uid, body.text, timeout=_SEND_TIMEOUT_S, id=body.id)


def _queue(client: PooledClient, info: SessionInfo, body: PromptBody) -> object:
    return client.pool.request(QueuePrompt(session=info.uid, text=body.text, id=body.id))


def _withdraw(client: PooledClient, info: SessionInfo, body: IdBody) -> object:
    return client.pool.request(WithdrawPrompt(session=info.uid, id=body.id))


def _restart(client: PooledClient, info: SessionInfo, body: RestartBody) -> None:
    if client.info(info.uid).agent is None:  # else the agent would get the line as a prompt
        client.send(info.uid, body.line, timeout=_SEND_TIMEOUT_S, shell=True)


def _add_task(client: PooledClient, info: SessionInfo, body: TaskBody) -> object:
    return client.add_task(body.text, to=info.uid, **body.options())


def _merge_plan(client: PooledClient, info: SessionInfo) -> object:
    """What a merge would do now, and whether it would have to commit."""
    folder = from_wire(info.repository or info.project)
    worktree = next((one for one in client.worktrees(cwd=folder) if one.path == info.worktree), None)
    return {
        "target": worktree and worktree.base,
        "uncommitted": bool(worktree and worktree.dirty),
        "check": client.repository_commands(folder).commands.get("check"),
    }


def _merge(client: PooledClient, info: SessionInfo, body: MergeBody) -> object:
    message, into = body.message or None, body.into or None
    return client.merge(info.uid, message=message, squash=body.squash, into=into, tree=body.tree)


def _look(client: PooledClient, info: SessionInfo, body: LookBody) -> None:
    client.pool.request(Look(session=info.uid, seconds=body.seconds))


def _conversation(client: PooledClient, info: SessionInfo, query: ConversationQuery) -> object:
    log = client.log(info.uid, last=query.last)
    if log.entries:
        return {"entries": _with_trees(log.entries), "complete": log.complete}
    answer = ""  # With no transcript, the most that is known is the answer to the latest prompt that ccmux sent.
    if info.state is State.IDLE:
        with contextlib.suppress(CcmuxError):
            answer = client.result(info.uid, timeout=_RESULT_TIMEOUT_S).answer
    return {"entries": _with_trees([LogEntry(kind="answer", text=answer)] if answer else []), "complete": True}


def _with_trees(entries: Sequence[LogEntry]) -> list[dict[str, Any]]:
    """Each answer gets its parsed `tree`, the newest first. Those for which no time is left are shown as plain text."""
    deadline, parsed = time.thread_time() + _PARSING_S, []
    for entry in reversed(entries):
        is_due = entry.kind == "answer" and time.thread_time() < deadline
        parsed.append(asdict(entry) | {"tree": markdown_tree(entry.text) if is_due else None})
    return parsed[::-1]


def _task_output(client: PooledClient, id: str) -> object:
    return {"text": output_end(client.task(id).check_output or "")}


def _held_comments(client: PooledClient, id: str) -> object:
    texts = ("\n".join(comment_lines(comment)) for comment in client.task(id).held_comments)
    return {"text": "\n\n".join(texts) or "No comment is held any more."}


async def _sessions(request: Request) -> Response:
    return json_response(request.app.state.hub.feed.sessions())


ROUTES = [
    Route("/api/sessions", _sessions),
    _session_route("GET", "conversation", _conversation, ConversationQuery),
    _session_route("GET", "merge-plan", _merge_plan),
    _session_route("GET", "request", lambda client, info: asdict(client.request(info.uid))),
    _session_route("GET", "request-lines", _request_lines),
    _session_route("POST", "approve", lambda client, info, body: client.approve(info.uid, id=body.id), DialogBody),
    _session_route("POST", "deny", _deny, DenyBody),
    _session_route("POST", "answer", _answer, OptionBody),
    _session_route("POST", "send", _send, PromptBody, in_demo=False),
    _session_route("POST", "queue", _queue, PromptBody, in_demo=False),
    _session_route("POST", "withdraw", _withdraw, IdBody, in_demo=False),
    _session_route("POST", "restart", _restart, RestartBody, in_demo=False),
    _session_route("POST", "tasks", _add_task, TaskBody, in_demo=False),
    _session_route("POST", "merge", _merge, MergeBody, in_demo=False),
    _session_route("POST", "look", _look, LookBody),
    *map(_session_button_route, SESSION_BUTTONS),
    _task_route("GET", "output", _task_output),
    _task_route("GET", "held-comments", _held_comments),
    _task_route("POST", "accept-tree", lambda client, id, body: client.accept_task(id, tree=body.tree), TreeBody),
    *(_task_route("POST", button.name, button.request) for button in (*TASK_BUTTONS, *URGENT_TASK_BUTTONS)),
]
