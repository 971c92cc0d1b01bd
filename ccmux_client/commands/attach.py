import click

from ccmux_client.parameters import SessionName
from ccmux_client.targets import client_for, target


@click.command()
@click.argument("name", required=False, type=SessionName())
@click.option("--read-only", is_flag=True, help="Only watch: send no keys, and never resize the session.")
def attach(name: str | None, read_only: bool) -> int:
    """Show a session on this terminal; by default the last used.

    Ctrl-\\ then d detaches, and Ctrl-\\ then ? lists the other keys.
    """
    from ccmux_client.attach.run import attach_to

    client, session = (client_for(), None) if name is None else target(name)
    return attach_to(client, session, read_only=read_only)
