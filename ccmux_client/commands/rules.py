"""`ccmux rules`."""

import click

from ccmux.base.paths import Paths
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError


@click.group()
def rules() -> None:
    """Check and list the rules that recognise agents."""


@rules.command()
@click.argument("files", metavar="[FILE]...", nargs=-1)
def check(files: tuple[str, ...]) -> None:
    """Check rule files: by default all that are loaded."""
    from ccmux.rules.files import RuleFiles, read_rules

    problems = []
    for path in files:
        try:
            click.echo(one_line(f"{path}: ok ({read_rules(path).name})"))
        except CcmuxError as error:
            problems.append(str(error))
    if not files:
        found = RuleFiles(Paths())
        problems = found.problems
        for loaded in found.loaded:
            if loaded.kind and not loaded.problem:
                click.echo(one_line(f"{loaded.origin}: ok ({loaded.kind.name})"))
    for problem in problems:
        click.echo(f"ccmux: {problem}", err=True)
    if problems:
        raise click.exceptions.Exit(1)


@rules.command(name="list")
def list_rules() -> None:
    """List the agents and tools that have rules, and where each comes from."""
    from ccmux.rules.files import BUILT_IN, RuleFiles

    found = RuleFiles(Paths())
    rows = [("NAME", "FROM")]
    for loaded in found.loaded:
        if loaded.kind:
            origin = "built in" if loaded.origin.startswith(BUILT_IN) else one_line(loaded.origin)
            hidden = found.registry.get(loaded.kind.name) is not loaded.kind
            rows.append((loaded.kind.name, origin + (" (overridden)" if hidden else "")))
    width = max(len(name) for name, _ in rows)
    for name, origin in rows:
        click.echo(f"{name:{width}}  {origin}")
    for problem in found.problems:
        click.echo(f"ccmux: warning: {problem}", err=True)
