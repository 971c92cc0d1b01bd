import click

from ccmux_client.parameters import Size
from ccmux_client.printing import print_line, warn
from ccmux_client.targets import client_for


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-n", "--name", help="The session's name; by default the folder's.")
@click.option("-d", "--detach", is_flag=True, help="Do not attach; print the name.")
@click.option("--cwd", metavar="DIR", help="The folder to run in; by default this one.")
@click.option("--size", type=Size(), help="The size until a terminal attaches; by default 120x36.")
@click.option("--agent", metavar="KIND", help="Detect with this agent's rules, whatever the command is.")
@click.option("--record", metavar="FILE", help="Record the session, for `ccmux replay`.")
@click.option("--worktree", metavar="BRANCH", help="Run in a git worktree of this branch, made if need be.")
@click.argument("command", nargs=-1)
def new(
    name: str | None,
    detach: bool,
    cwd: str | None,
    size: tuple[int, int] | None,
    agent: str | None,
    record: str | None,
    worktree: str | None,
    command: tuple[str, ...],
) -> int:
    """Run COMMAND, or $SHELL, in a new session, and attach to it."""
    from ccmux_client.attach.terminal import UserTerminal

    client = client_for()

    def start(terminal: UserTerminal | None) -> str:
        info = client.new(
            command,
            name=name,
            cwd=cwd,
            size=size or (terminal.size() if terminal else None),
            agent=agent,
            record=record,
            worktree=worktree,
            colours=terminal.ask_colours() if terminal else None,
        )
        warn(client.problems)
        return info.uid if terminal else info.name

    if detach:
        print_line(start(None))
        return 0
    from ccmux_client.attach.run import attach_to

    return attach_to(client, start, hint="add -d to start the session detached")
