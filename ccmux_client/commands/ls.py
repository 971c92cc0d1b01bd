import time

import click

from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux_client.hosts import Hosts
from ccmux_client.parameters import json_option
from ccmux_client.printing import Cell, count, duration, full_name, print_json, print_table, state_name, warn
from ccmux_client.targets import chosen_host


@click.command()
@json_option
def ls(as_json: bool) -> None:
    """List the sessions, and what each is doing."""
    with Hosts(chosen_host()) as hosts:
        sessions, down = hosts.ls()
    if as_json:
        print_json(sessions)
        warn(f"{host} is down: {why}" for host, why in down.items())
    elif sessions or down:
        hosts_down: list[list[Cell]] = [
            [f"{host}:", "-", ("down", State.ERROR), "-", "-", "-", why] for host, why in down.items()
        ]
        print_table(("NAME", "AGENT", "STATE", "FOR", "MODEL", "TOKENS", "DOING"), [*map(_row, sessions), *hosts_down])
    else:
        warn(["there are no sessions; `ccmux new claude` starts one"])
    warn(hosts.problems)


def _row(info: SessionInfo) -> list[Cell]:
    return [
        full_name(info.host, info.name),
        info.agent or "-",
        (state_name(info), info.state),
        duration(time.time() - info.state_since),
        info.model or "-",
        count(info.usage.total) if info.usage else "-",
        "`ccmux resume` starts it again" if info.lost and info.agent else info.description,
    ]
