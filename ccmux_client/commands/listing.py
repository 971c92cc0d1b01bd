"""The commands that show all sessions: as they are now, and as they change."""

import contextlib
import shlex
import time

import click

from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import State
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import SessionName, chosen_host, json_option, pool_for
from ccmux_client.commands.printing import (
    PULL_REQUEST_COLUMN,
    Advice,
    Cell,
    print_event,
    print_json,
    print_table,
    pull_request_cell,
    warn,
)
from ccmux_client.model.hosts import HostGroup, with_host
from ccmux_client.model.labels import (
    ATTENTION_MARKS,
    context_gauge,
    count,
    doing,
    duration,
    full_name,
    name_of,
    state_name,
)
from ccmux_client.model.projects import project_key, project_titles

_LIKE_STATE = {"waiting": State.AWAITING_CONFIRMATION, "failed": State.ERROR, "done": State.IDLE}
"""Each kind of attention has the colour of that state."""
_COLUMNS = (
    *("NAME", "AGENT", "STATE", "FOR", "PROJECT", "BRANCH", "MODEL", "TOKENS", "CONTEXT", "ATTENTION"),
    *(PULL_REQUEST_COLUMN, "DOING"),
)
_OPTIONAL_COLUMNS = "MODEL", "TOKENS", "CONTEXT", PULL_REQUEST_COLUMN, "AGENT", "FOR", "BRANCH"
"""In the order in which a narrow terminal loses them."""

_Row = dict[str, Cell | None]


@click.command()
@json_option
def ls(as_json: bool) -> None:
    """List the sessions, what each is doing, and what needs you."""
    with contextlib.closing(HostGroup(chosen_host())) as hosts:
        sessions, down = hosts.ls()
        tasks = [] if as_json else hosts.urgent_tasks(but=down)
    if as_json:
        print_json(sessions)
        warn(f"{host} is down: {why}" for host, why in down.items())
    elif sessions or tasks or down:
        titles = project_titles(sessions)
        rows = [_session_row(info, titles[project_key(info)]) for info in sessions]
        rows += map(_task_row, tasks)
        rows += (
            {"NAME": f"{host}:", "STATE": ("down", State.ERROR), "DOING": Advice(why)} for host, why in down.items()
        )
        print_table(_COLUMNS, map(_cells, rows), _OPTIONAL_COLUMNS)
    else:
        warn(["there are no sessions; `ccmux new claude` starts one"])
    warn(hosts.problems)


def _cells(row: _Row) -> list[Cell]:
    return [row.get(title) or ("" if title == "DOING" else "-") for title in _COLUMNS]


def _session_row(info: SessionInfo, project: str) -> _Row:
    said = doing(info, time.time())
    if info.lost:
        resume = f"`ccmux resume {shlex.quote(name_of(info))}` starts it again"
        said = f"{info.attention_reason} · {resume}" if info.attention else resume
    # A dialog's text is only a glimpse of its request, but a failure's or a task's says what to do.
    advises = info.lost or info.attention == "failed" or (info.attention == "waiting" and not info.confirmation)
    return {
        "NAME": full_name(info.host, info.name),
        "AGENT": info.agent,
        "STATE": (state_name(info), info.state),
        "FOR": duration(time.time() - info.state_since),
        "PROJECT": project,
        "BRANCH": info.branch,
        "MODEL": info.model,
        "TOKENS": count(info.usage.total) if info.usage else None,
        "CONTEXT": context_gauge(info),
        "ATTENTION": _attention_cell(info.attention) if info.attention else None,
        PULL_REQUEST_COLUMN: pull_request_cell(info.pull_request),
        "DOING": Advice(said) if advises else said,
    }


def _task_row(task: TaskInfo) -> _Row:
    return {
        "NAME": f"task {full_name(task.host, task.id)}",
        "FOR": duration(time.time() - task.state_since),
        "BRANCH": task.branch,
        "ATTENTION": _attention_cell("failed" if task.state.ended else "waiting"),
        PULL_REQUEST_COLUMN: pull_request_cell(task.pull_request),
        "DOING": Advice(task.reason) if task.reason else task.title,
    }


def _attention_cell(attention: str) -> Cell:
    return f"{ATTENTION_MARKS.get(attention, '·')} {attention}", _LIKE_STATE.get(attention, State.UNKNOWN)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--session", type=SessionName(), help="Only this session's events.")
@click.option(
    "--since", type=click.IntRange(0, 2**63 - 1), metavar="SEQ", help="Start after this event, with no snapshot."
)
@click.option("--no-follow", is_flag=True, help="Stop after the newest event.")
def events(as_json: bool, session: str | None, since: int | None, no_follow: bool) -> None:
    """Print what the sessions do, as it happens.

    Each host counts its own events, so --since follows one host: this one, or that of --host.
    """
    if session is None and since is None:
        hosts = click.get_current_context().with_resource(contextlib.closing(HostGroup(chosen_host())))
        warn(hosts.problems)
        stream = hosts.events(start=False, follow=not no_follow)
    else:
        pool, name = pool_for(session)
        found = PooledClient(pool).events(since=since, session=name, follow=not no_follow)
        stream = (with_host(event, pool.host) for event in found)
    for event in stream:
        print_event(event, json=as_json)
