"""The report on tasks, in the words that the page shows."""

from typing import Any

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ccmux.errors import CcmuxError
from ccmux.wire.task_reports import ReportedTask
from ccmux_client.client import PooledClient
from ccmux_client.model.labels import full_name
from ccmux_client.model.pull_requests import web_link
from ccmux_client.model.remedies import without_commands, worded
from ccmux_client.model.report import PERIODS, headline, sections, task_facts, task_word
from ccmux_client.model.task_table import is_with_forge
from ccmux_client.web.bodies import json_response
from ccmux_client.web.hub import Hub

_MAX_TEXT_CHARACTERS = 100_000


async def _report(request: Request) -> Response:
    """It has a part for each host. One that cannot be asked has only its `problems`."""
    hub: Hub = request.app.state.hub
    period = request.query_params.get("period") or next(iter(PERIODS))
    if period not in PERIODS:
        raise CcmuxError(f"the period is one of {', '.join(PERIODS)}")
    parts: dict[str | None, dict[str, Any]] = {
        host: {"host": host, "headline": [], "sections": [], "problems": []} for host in hub.hosts
    }

    async def ask(host: str | None) -> None:
        try:
            parts[host] |= await hub.call(request.state.device, host, lambda one: _view(one, host, PERIODS[period]))
        except (CcmuxError, OSError) as error:
            parts[host]["problems"] = [f"there is no report from {host or 'your computer'}: {worded(error, 'page')}"]

    async with trio.open_nursery() as nursery:
        for host in parts:
            nursery.start_soon(ask, host)
    return json_response({"period": period, "periods": list(PERIODS), "parts": list(parts.values())})


def _view(client: PooledClient, host: str | None, seconds: float) -> dict[str, Any]:
    report = client.report(seconds)
    return {
        "headline": headline(report),
        "problems": [without_commands(line) for line in report.problems],
        "sections": [
            {"heading": heading, "tasks": [_task_view(host, task, report.until) for task in tasks]}
            for heading, tasks in sections(report).items()
        ],
    }


def _task_view(host: str | None, task: ReportedTask, now: float) -> dict[str, Any]:
    facts = [
        fact._asdict()
        | {"more": fact.more[:_MAX_TEXT_CHARACTERS], "cut": len(fact.more) > _MAX_TEXT_CHARACTERS}
        | {"href": web_link(fact.text) if fact.label == "link" else None}
        for fact in task_facts(task, now, "page")
    ]
    about: dict[str, Any] = {
        "id": task.id,
        "host": host,
        "name": full_name(host, task.id),
        "title": task.title,
        "state": task.state,
    }
    about["is_with_forge"] = is_with_forge(task) and not task.waits_for_user
    return about | {"word": task_word(task), "needs_you": task.needs_you, "facts": facts}


ROUTES = [Route("/api/report", _report)]
