"""The repositories that a task can be added to. A repository is named by its host and folder, and needs no session."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError
from ccmux_client.client import PooledClient
from ccmux_client.model.labels import full_name
from ccmux_client.web.actions import ONLY_RECORDINGS, respond
from ccmux_client.web.bodies import TrustBody, WorktreeTaskBody, json_response, read_body
from ccmux_client.web.hub import Hub
from ccmux_client.web.remedies import Project


async def _list_projects(request: Request) -> Response:
    """Those of the sessions, of the tasks and of the worktrees, on each host that can be reached."""
    hub: Hub = request.app.state.hub
    known = {Project(info.host, info.repository or info.project) for info in hub.feed.sessions() if info.branch}
    known |= {Project(task.host, task.repository) for task in hub.feed.tasks.all() if task.repository}
    for host in hub.hosts:
        with contextlib.suppress(CcmuxError):
            worktrees = await hub.call(request.state.device, host, lambda client: client.worktrees(all=True))
            known |= {Project(host, one.repository) for one in worktrees}
    names = {one: full_name(one.host, os.path.basename(one.folder)) for one in known if one.host not in hub.feed.down}
    uses = Counter(names.values())
    titles = {one: name if uses[name] == 1 else full_name(one.host, one.folder) for one, name in names.items()}
    in_order = sorted(titles, key=lambda one: titles[one].casefold())
    return json_response([{"title": titles[one], "path": one.path("tasks")} for one in in_order])


def _project_route(method: str, name: str, action: Callable[..., object], body: type[Struct] | None = None) -> Route:
    """Serves a function of the client, the folder and any body, at `/api/project/NAME?host=HOST&folder=FOLDER`."""

    async def endpoint(request: Request) -> Response:
        hub: Hub = request.app.state.hub
        given = (await read_body(request, body),) if body else ()
        host, folder = request.query_params.get("host") or None, request.query_params.get("folder", "")
        if hub.demo:
            raise CcmuxError(ONLY_RECORDINGS)
        if host not in hub.hosts or not os.path.isabs(folder):
            raise CcmuxError("a project is named by a known host and the whole path of its folder")
        request.state.project = Project(host, folder)
        return respond(await hub.call(request.state.device, host, lambda one: action(one, from_wire(folder), *given)))

    return Route(f"/api/project/{name}", endpoint, methods=[method])


def _add_task(client: PooledClient, folder: str, body: WorktreeTaskBody) -> object:
    return client.add_task(body.text, cwd=folder, **body.options())


ROUTES = [
    Route("/api/projects", _list_projects),
    _project_route("GET", "commands", PooledClient.repository_commands),
    _project_route("POST", "trust", lambda client, folder, body: client.trust(folder, digest=body.digest), TrustBody),
    _project_route("POST", "tasks", _add_task, WorktreeTaskBody),
]
