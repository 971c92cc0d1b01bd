"""The commands that read a screen, press keys and wait for a state."""

import click

from ccmux.states import State
from ccmux_client.client import PooledClient
from ccmux_client.commands.common.parameters import session_argument, timeout_option
from ccmux_client.commands.common.printing import print_line


@click.command()
@session_argument
@click.option("--history", is_flag=True, help="Print the history before the screen.")
def read(client: PooledClient, session: str, history: bool) -> None:
    """Print a session's screen as text."""
    print_line(client.read(session, history=history))


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@session_argument
@click.option("--literal", is_flag=True, help="Type every KEY as text, even `Enter`.")
@click.argument("key", nargs=-1, required=True)
def keys(client: PooledClient, session: str, literal: bool, key: tuple[str, ...]) -> None:
    """Press keys in a session: Enter, Escape, Up, C-c and the like, or text."""
    client.keys(session, *key, literal=literal)


def _states(ctx: click.Context, param: click.Parameter, value: str) -> list[str]:
    names = [name.strip().lower().replace("-", "_") for name in value.split(",")]
    if unknown := [name for name in names if name not in list(State)]:
        raise click.BadParameter(f"{unknown[0]!r} is not a state; use any of {', '.join(State)}")
    return names


@click.command()
@session_argument
@click.option("--for", "states", required=True, metavar="STATE[,…]", callback=_states, help="The states to wait for.")
@timeout_option
def wait(client: PooledClient, session: str, states: list[str], timeout: float | None) -> None:
    """Wait until a session is in a state, and print that state."""
    print_line(client.wait(session, states, timeout=timeout).state.value)
