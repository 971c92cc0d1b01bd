import click

from ccmux_client.hosts import Hosts, with_host
from ccmux_client.parameters import SessionName
from ccmux_client.printing import print_event, warn
from ccmux_client.targets import chosen_host, client_for, link_of, target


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
        hosts = click.get_current_context().with_resource(Hosts(chosen_host()))
        warn(hosts.problems)
        stream = hosts.events(start=False, follow=not no_follow)
    else:
        client, name = (client_for(), None) if session is None else target(session)
        found = client.events(since=since, session=name, follow=not no_follow)
        stream = (with_host(event, link_of(client).host) for event in found)
    for event in stream:
        print_event(event, json=as_json)
