"""The short commands that act on one session."""

import click

from ccmux.base.text import one_line
from ccmux.states import State
from ccmux.wire.messages import sessions as wire
from ccmux_client.parameters import SessionName, json_option, session_argument, timeout_option
from ccmux_client.printing import print_json, print_line, print_table, state_name, warn
from ccmux_client.targets import client_for, link_of, target


@click.command()
@session_argument
@click.option("--history", is_flag=True, help="Print the history before the screen.")
def read(name: str, history: bool) -> None:
    """Print a session's screen as text."""
    client, session = target(name)
    print_line(client.read(session, history=history))


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@session_argument
@click.option("--literal", is_flag=True, help="Type every KEY as text, even `Enter`.")
@click.argument("key", nargs=-1, required=True)
def keys(name: str, literal: bool, key: tuple[str, ...]) -> None:
    """Press keys in a session: Enter, Escape, Up, C-c and the like, or text."""
    client, session = target(name)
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
def wait(name: str, states: list[str], timeout: float | None) -> None:
    """Wait until a session is in a state, and print that state."""
    client, session = target(name)
    print_line(client.wait(session, states, timeout=timeout).state.value)


@click.command()
@click.argument("name", required=False, type=SessionName())
@click.option("--exited", is_flag=True, help="Remove every session that has ended.")
def kill(name: str | None, exited: bool) -> None:
    """End a session and remove it."""
    if (name is not None) == exited:
        raise click.UsageError("give either a NAME or --exited")
    client, session = (client_for(), None) if name is None else target(name)
    for removed in link_of(client).request(wire.Kill(session=session, exited=exited)).sessions:
        hint = f"; to resume its conversation: {removed.resume}" if removed.resume else ""
        print_line(one_line(f"removed {removed.info.name}{hint}"))


@click.command()
@click.argument("name", required=False, type=SessionName())
def resume(name: str | None) -> int:
    """Start an ended session again, or every lost agent, each with its conversation."""
    client, session = (client_for(), None) if name is None else target(name)
    resumed = client.resume(session)
    for info in resumed:
        print_line(info.name)
    warn(client.problems or ([] if resumed else ["no agent is lost; `ccmux resume NAME` starts any ended session"]))
    return 1 if client.problems else 0


@click.command()
@click.argument("old", type=SessionName())
@click.argument("new")
def rename(old: str, new: str) -> None:
    """Give a session another name."""
    client, session = target(old)
    client.rename(session, new)


@click.command()
@session_argument
@json_option
def explain(name: str, as_json: bool) -> None:
    """Show which evidence decided a session's state."""
    client, session = target(name)
    explained = link_of(client).request(wire.Explain(session=session))
    info = explained.info
    if as_json:
        print_json({"session": info, "evidence": explained.evidence})
        return
    doing = f" ({info.description})" if info.description else ""
    print_line(one_line(f"{info.name}: {state_name(info)}{doing}, agent {info.agent or 'none'}, from {info.source}"))
    if explained.evidence:
        print_table(
            ("", "SOURCE", "CONFIDENCE", "STATE", "DESCRIPTION", "WHY"),
            (
                (
                    "" if rank else "*",
                    one.source,
                    f"{one.confidence:.2f}",
                    one.state,
                    one_line(one.description, 40),
                    one.why,
                )
                for rank, one in enumerate(explained.evidence)
            ),
        )
