"""Which server a command talks to."""

import click

from ccmux_client.client import Client
from ccmux_client.link import Link


def chosen_host() -> str | None:
    """The value of `--host`."""
    host: str | None = click.get_current_context().find_root().params.get("host")
    return host


def client_for(host: str | None = None) -> Client:
    """The client of `host`, or else of `--host`, or else of this machine. It is closed when the command ends."""
    return click.get_current_context().with_resource(Client(host=host or chosen_host()))


def target(name: str) -> tuple[Client, str]:
    """The client and the bare name for `NAME` or `HOST:NAME`."""
    host, _, session = name.rpartition(":")
    return client_for(host or None), session


def link_of(client: Client) -> Link:
    """For the requests that are not part of the public client."""
    return client._link
