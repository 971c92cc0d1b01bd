"""The command that lists the conversations that agents have stored."""

import os
import sys
import time
from collections.abc import Iterable

import click

from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import json_option, server_pool
from ccmux_client.commands.printing import print_json, print_table, warn
from ccmux_client.model.labels import age

_SHORT_ID_CHARACTERS = 13
_FOLDER_CHARACTERS = 24


@click.command()
@click.option("--here", is_flag=True, help="Only those of this folder's project and its worktrees.")
@click.option("--agent", metavar="NAME", help="Only those of this agent.")
@json_option
def conversations(here: bool, agent: str | None, as_json: bool) -> None:
    """List the conversations that agents have stored, also outside ccmux. `ccmux import` goes on with one."""
    client = PooledClient(server_pool())
    found = client.conversations(here=here, agent=agent)
    if as_json:
        print_json(found)
    elif found:
        now, home = time.time(), "" if client.pool.host else os.path.expanduser("~")
        short = _short_ids(each.id for each in found) if sys.stdout.isatty() else {}
        header = ["ID", "AGENT", "UPDATED", "SESSION", "FOLDER", "TITLE"]
        rows = [
            [
                short.get(each.id, each.id),
                each.agent,
                age(each.updated_at, now),
                each.session or "-",
                _short_folder(each.cwd, home) if short else each.cwd,
                each.title,
            ]
            for each in found
        ]
        print_table(header, rows, optional=["SESSION", "FOLDER"])
    else:
        warn([f"no stored conversation was found{' for this project' * here}"])
    warn(client.problems)


def _short_ids(ids: Iterable[str]) -> dict[str, str]:
    """For each id, a beginning that no other has."""
    ordered = ["", *sorted(ids), ""]
    short = {}
    for before, id, after in zip(ordered, ordered[1:], ordered[2:], strict=False):
        prefixes = (id[:length] for length in range(_SHORT_ID_CHARACTERS, len(id)))
        short[id] = next((each for each in prefixes if not (before.startswith(each) or after.startswith(each))), id)
    return short


def _short_folder(folder: str, home: str) -> str:
    if home and (folder == home or folder.startswith(f"{home}/")):
        folder = "~" + folder.removeprefix(home)
    return folder if len(folder) <= _FOLDER_CHARACTERS else "…" + folder[1 - _FOLDER_CHARACTERS :]
