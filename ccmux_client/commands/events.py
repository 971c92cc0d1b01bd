import click

from ccmux_client.parameters import SessionName
from ccmux_client.printing import print_event
from ccmux_client.targets import client_for, target


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--session", type=SessionName(), help="Only this session's events.")
@click.option(
    "--since", type=click.IntRange(0, 2**63 - 1), metavar="SEQ", help="Start after this event, with no snapshot."
)
@click.option("--no-follow", is_flag=True, help="Stop after the newest event.")
def events(as_json: bool, session: str | None, since: int | None, no_follow: bool) -> None:
    """Print what the sessions do, as it happens."""
    client, name = (client_for(), None) if session is None else target(session)
    for event in client.events(since=since, session=name, follow=not no_follow):
        print_event(event, json=as_json)
