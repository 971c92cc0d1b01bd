"""Puts the guard, the routes and the page's files together."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ccmux.base import limits
from ccmux.errors import CcmuxError, NoServer, NotFound, TimedOut
from ccmux.events import Problem
from ccmux_client.model.remedies import worded
from ccmux_client.web import actions, projects, report, review
from ccmux_client.web.address import Site
from ccmux_client.web.bodies import json_response, refusal
from ccmux_client.web.guard import PAIR_PATH, TRADE_PATH, RequestGuard
from ccmux_client.web.hub import Hub
from ccmux_client.web.old_cookie import trade_cookie
from ccmux_client.web.pairing import Pairing
from ccmux_client.web.remedies import Case, remedy_buttons
from ccmux_client.web.stream import stream

MAX_BODY_BYTES = 2 * limits.MIB
_MAX_PAIR_BODY_BYTES = 4096
_STATUSES = {NotFound: 404, NoServer: 503, TimedOut: 504}
"""Any other refusal is 409: the session is not as the request supposes."""


async def _start_server(request: Request) -> Response:
    await request.app.state.hub.start_server(request.state.device, request.query_params.get("host") or None)
    return json_response({})


DEVICE_ROUTES = [
    Route("/api/stream", stream),
    Route("/api/server/start", _start_server, methods=["POST"]),
    *actions.ROUTES,
    *projects.ROUTES,
    *report.ROUTES,
    *review.ROUTES,
]


def make_app(site: Site, hub: Hub) -> ASGIApp:
    routes: list[BaseRoute] = [
        Route(PAIR_PATH, Pairing(hub.devices).pair, methods=["POST"], max_body_size=_MAX_PAIR_BODY_BYTES),
        Route(TRADE_PATH, trade_cookie, methods=["POST"], max_body_size=_MAX_PAIR_BODY_BYTES),
        *DEVICE_ROUTES,
        Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
    ]
    handlers = dict.fromkeys((CcmuxError, HTTPException, ClientDisconnect, OSError), _explain)
    app = Starlette(routes=routes, exception_handlers=handlers, max_body_size=MAX_BODY_BYTES)
    app.state.hub = hub
    app.state.reviews = review.KeptReviews()
    return RequestGuard(app, site, hub)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, "bad_request", error.detail)
    if isinstance(error, CcmuxError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)
        about = {
            "problem": error.problem,
            "cause": error.cause,
            "facts": error.facts,
            "buttons": _buttons(request, error),
        }
        return refusal(status, error.code, worded(error, "page"), error.detail, **about)
    return refusal(500, "failed", str(error))


def _buttons(request: Request, error: CcmuxError) -> object:
    """A route leaves the session or the project that it is about in the request's state."""
    session, project = (getattr(request.state, name, None) for name in ("session", "project"))
    case = Case(Problem.of(error), session, reason=str(error), detail=error.detail, project=project)
    return remedy_buttons(case.about_named_session(request.app.state.hub.feed.sessions()))
