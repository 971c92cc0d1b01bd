"""The `ccmux` command. Each subcommand is loaded only when it runs, to keep the short ones quick."""

import gc
import importlib
import keyword
import os
import sys
from collections.abc import Iterable
from typing import NoReturn

import click

import ccmux
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError

# The sections of the help, and the commands that each module of `ccmux_client.commands` defines.
_INDEX = {
    "Sessions": {
        "start": "new fork import attach",
        "listing": "ls events",
        "screen": "read keys wait",
        "history": "log search",
        "conversations": "conversations",
        "manage": "kill resume rename",
    },
    "Prompts and answers": {
        "drive": "send result request approve deny answer interrupt",
        "web": "web",
        "mcp": "mcp",
    },
    "From a task to a merge": {
        "tasks": "task",
        "worktrees": "diff worktree",
        "review": "review",
        "comments": "comment",
        "turns": "turns undo",
        "merge": "merge",
        "pull_requests": "sync pr",
        "init": "init",
        "trust": "trust",
    },
    "Reports": {"report": "report", "status": "status", "usage": "usage", "detection": "explain replay rules"},
    "Set-up": {
        "server": "server",
        "demo": "demo",
        "doctor": "doctor",
        "completion": "completion",
        "bridge": "bridge",
    },
}
COMMANDS = {name: module for section in _INDEX.values() for module, names in section.items() for name in names.split()}

# What people type out of habit from other tools. `help` is handled apart.
_ALIASES = {"list": "ls", "ps": "ls", "list-sessions": "ls", "a": "attach", "attach-session": "attach"}
_ALIASES |= {"logs": "log", "grep": "search", "sessions": "ls"}
# These end a session or take other options, so they are only pointed out.
_MEANT = dict.fromkeys(("rm", "remove", "delete", "stop", "kill-session"), "kill") | {"start": "new", "run": "new"}
_MEANT |= {"send-keys": "keys", "capture-pane": "read", "new-session": "new", "rename-session": "rename"}
_MEANT |= {"history": "log", "restart": "server restart", "kill-server": "server stop", "version": "--version"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"ccmux_client.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name + "_" * keyword.iskeyword(cmd_name))
        for one in command.commands.values() if isinstance(command, click.Group) else ():
            one.short_help = _summary(one)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _INDEX.items():
            found = {name: self.get_command(ctx, name) for name in " ".join(section.values()).split()}
            with formatter.section(title):
                formatter.write_dl([(name, _summary(one)) for name, one in found.items() if one and not one.hidden])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help":
            args = [*args[1:], "--help"]
        name = _ALIASES.get(args[0], args[0])
        if name not in COMMANDS and not name.startswith("-") and not ctx.resilient_parsing:
            _no_such_command(ctx, name, _MEANT.get(name), COMMANDS)
        rest, group = args[1:], self.get_command(ctx, name)
        if isinstance(group, click.Group) and rest and rest[0] not in group.commands:
            rest = [*rest[1:], "--help"] if rest[0] == "help" else [_ALIASES.get(rest[0], rest[0]), *rest[1:]]
            if rest[0] not in group.commands and not rest[0].startswith("-") and not ctx.resilient_parsing:
                removes = "remove" in group.commands and _MEANT.get(rest[0]) == "kill"
                inner = click.Context(group, ctx, name)
                _no_such_command(inner, rest[0], "remove" if removes else None, group.commands)
        return super().resolve_command(ctx, [name, *rest])


def _summary(command: click.Command) -> str:
    """The whole first sentence, which click would cut off at the end of the line."""
    return command.get_short_help_str(sys.maxsize)


def _no_such_command(ctx: click.Context, name: str, meant: str | None, known: Iterable[str]) -> NoReturn:
    import difflib

    near = [meant] if meant else difflib.get_close_matches(name, known, n=1)
    ctx.fail(f"No such command {name!r}" + "".join(f"; the nearest is `{ctx.command_path} {one}`" for one in near))


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--host", metavar="HOST", help="Talk to the server on another machine, over ssh.")
@click.version_option(ccmux.__version__, message="ccmux %(version)s")
@click.pass_context
def ccmux_command(ctx: click.Context, host: str | None) -> None:
    """Run AI coding agents, and know what each is doing. With no command, open the dashboard."""
    if ctx.invoked_subcommand is None:
        from ccmux_client.dashboard.run import run_dashboard

        ctx.exit(run_dashboard(host))


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"ccmux: {one_line(message)}", err=True)
    sys.exit(code)


def main() -> None:
    gc.freeze()  # or the exit would walk all that was imported, for a tenth of a short command's time
    try:
        code = ccmux_command.main(prog_name="ccmux", standalone_mode=False)
        sys.stdout.flush()
    except CcmuxError as error:
        _fail(str(error), error.exit_code)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else "ccmux"
        _fail(f"{error.format_message().rstrip('.')}; see `{where} --help`", error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # an ordinary exit would try to flush the pipe again, and complain
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)
    sys.exit(code if isinstance(code, int) else 0)
