"""The commands that put a session on this terminal."""

import shlex
from typing import Any

import click

from ccmux_client.attach.terminal import SessionStarter, UserTerminal
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import SessionName, Size, chosen_host, pool_for, server_pool
from ccmux_client.commands.printing import print_line, warn
from ccmux_client.commands.trust import asking_for_trust
from ccmux_client.commands.worktree_parameters import WorktreeName
from ccmux_client.model.labels import name_of
from ccmux_client.transport.pool import ConnectionPool


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-n", "--name", help="The session's name; by default the folder's.")
@click.option("-d", "--detach", is_flag=True, help="Do not attach; print the name.")
@click.option("--cwd", metavar="DIR", help="The folder to run in; by default this one.")
@click.option("--size", type=Size(), help="The size until a terminal attaches; by default 120x36.")
@click.option("--agent", metavar="KIND", help="Detect with this agent's rules, whatever the command is.")
@click.option("--record", metavar="FILE", help="Record the session, for `ccmux replay`.")
@click.option(
    "--worktree",
    metavar="BRANCH",
    type=WorktreeName(sessions=False),
    help="Run in a git worktree of this branch, made and set up if need be.",
)
@click.option("--base", metavar="REF", help="Where the new branch of --worktree starts; by default at HEAD.")
@click.option("--sandbox", is_flag=True, help="Keep all that runs for the new worktree inside a sandbox.")
@click.option("--unattended", is_flag=True, help="--sandbox, and the agent's own option not to ask.")
@click.argument("command", nargs=-1)
def new(command: tuple[str, ...], detach: bool, size: tuple[int, int] | None, **options: Any) -> int:
    """Run COMMAND, or $SHELL, in a new session, and attach to it."""
    client = PooledClient(server_pool())

    def start(terminal: UserTerminal | None) -> str:
        colours = terminal.ask_colours() if terminal else None
        info = client.new(command, size=size or (terminal.size() if terminal else None), colours=colours, **options)
        warn(client.problems)
        return info.uid if terminal else info.name

    if detach:
        print_line(asking_for_trust(client, options["cwd"], None, lambda: start(None)))
        return 0
    hint = "add -d to start the session detached"
    return asking_for_trust(client, options["cwd"], None, lambda: _attach(client.pool, start, hint=hint))


@click.command()
@click.argument("name", type=SessionName())
@click.argument("branch", metavar="NEW")
@click.option("-d", "--detach", is_flag=True, help="Do not attach; print the name.")
@click.option("--run", metavar="COMMAND", help="The new session's command; by default what NAME runs.")
def fork(name: str, branch: str, detach: bool, run: str | None) -> int:
    """Go on with a session's files and conversation in a new worktree, on the new branch NEW.

    The original is left as it is. Another kind of agent gets the conversation as a file to read.
    """
    command, (pool, name) = _words_to_run(run), pool_for(name)
    client = PooledClient(pool)

    def start(terminal: UserTerminal | None) -> str:
        size, colours = (terminal.size(), terminal.ask_colours()) if terminal else (None, None)
        info = client.fork(name, branch, run=command, size=size, colours=colours)
        warn(client.problems)
        return info.uid if terminal else info.name

    folder = client.info(name).project
    if detach:
        print_line(asking_for_trust(client, folder, None, lambda: start(None)))
        return 0
    return asking_for_trust(client, folder, None, lambda: _attach(pool, start, hint="add -d to fork it detached"))


@click.command("import")
@click.argument("id")
@click.option("-n", "--name", help="The session's name; by default the folder's.")
@click.option("-d", "--detach", is_flag=True, help="Do not attach; print the name.")
@click.option("--run", metavar="COMMAND", help="The agent's command with its options; by default the agent's name.")
def import_(id: str, name: str | None, detach: bool, run: str | None) -> int:
    """Go on with a stored conversation in a new session, in its own folder.

    ID is one that `ccmux conversations` lists, or its beginning. No other process may have the conversation open.
    """
    command, (pool, id) = _words_to_run(run), pool_for(id)
    client = PooledClient(pool)

    def start(terminal: UserTerminal | None) -> str:
        size, colours = (terminal.size(), terminal.ask_colours()) if terminal else (None, None)
        info = client.import_conversation(id, name=name, run=command, size=size, colours=colours)
        warn(client.problems)
        return info.uid if terminal else info.name

    if detach:
        print_line(start(None))
        return 0
    return _attach(pool, start, hint="add -d to import it detached")


def _words_to_run(run: str | None) -> list[str]:
    try:
        return shlex.split(run or "")
    except ValueError as error:
        raise click.BadParameter(str(error).lower(), param_hint="--run") from None


@click.command()
@click.argument("names", nargs=-1, type=SessionName(), metavar="[NAME]...")
@click.option("--tabs", is_flag=True, help="Give each session a tab, instead of a pane.")
@click.option("--sidebar", is_flag=True, help="Show every session and its state on the left.")
@click.option("--read-only", is_flag=True, help="Only watch: send no keys, and never resize the session.")
def attach(names: tuple[str, ...], **options: bool) -> int:
    """Show a session on this terminal, or several side by side or in tabs; by default what was shown last.

    Ctrl-\\ then d detaches, and Ctrl-\\ then ? lists the other keys.
    """
    (pool, first), *others = map(pool_for, names) if names else [(server_pool(), None)]
    beside = [(other.host, name) for other, name in others]
    return _attach(pool, first, beside=beside, hint="`ccmux read` prints a session's screen", **options)


def _attach(pool: ConnectionPool, session: str | SessionStarter | None, **options: Any) -> int:
    """Attaches, goes on to the dashboard if the user asks for it, and returns the exit code."""
    from ccmux_client.attach.run import run_attached

    result = run_attached(pool, session, only_host=chosen_host(), **options)
    if result.reason == "dashboard":
        from ccmux_client.dashboard.run import run_dashboard

        return run_dashboard(pool.host, back_to=result.layout)
    name = name_of(result.session) if result.session else "the session"
    if result.reason == "detached":
        click.echo(f"[detached from {name}]", err=True)
    elif result.reason == "stopped":
        click.echo("[the server has stopped]", err=True)
    elif result.reason == "ended" and result.session and result.code:
        click.echo(f"[{name} has ended: {result.session.description}]", err=True)
    return result.code
