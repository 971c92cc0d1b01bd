"""Requests about projects and usage."""

import os

from msgspec.structs import replace

from ccmux.base.text import from_wire
from ccmux.formats.projects import project_of
from ccmux.wire.messages.reports import GetProjects, GetUsage, Projects, UsageReport
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.api.handlers.starting import absolute, callers_environment
from ccmux_server.server import Server


@handles(GetProjects, stored=True)
async def projects(server: Server, peer: ClientConnection, request: GetProjects) -> Projects:
    statuses = server.reporters.board.current()
    if request.path is not None:
        path = absolute(request.path, callers_environment(peer, None, None)[0])
        project = project_of(from_wire(path))
        statuses = {project: statuses[project]} if project in statuses else {}
    pid = None if server.once else os.getpid()
    return Projects(pid=pid, projects=statuses, problems=server.services.problems.lines())


@handles(GetUsage, stored=True)
async def usage(server: Server, peer: ClientConnection, request: GetUsage) -> UsageReport:
    server.refresh_files()
    return replace(server.reporters.meter.report(), problems=server.services.problems.lines())
