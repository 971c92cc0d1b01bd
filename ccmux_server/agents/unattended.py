"""Finds the agent that a command starts, and adds that agent's own option not to ask."""

from collections.abc import Sequence
from typing import NamedTuple

from ccmux.base.text import one_line
from ccmux.detect.registry import Registry
from ccmux.errors import CcmuxError
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents import launchers
from ccmux_server.agents.arguments import Argument, parse
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.launchers import Invocation, Launch


class StartedAgent(NamedTuple):
    name: str
    rules: LaunchRules
    invocation: Invocation


def agent_of(registry: Registry, command: Sequence[str], forced: str | None) -> StartedAgent | None:
    """`forced` is the agent that the user has named for a command, such as a script, that may name none."""
    agents = launch_rules(registry)
    names = [forced.casefold()] if forced else agents
    found = [
        StartedAgent(name, rules, invocation)
        for name in names
        if (rules := agents.get(name)) and (invocation := launchers.through(rules, name, Launch(command), None))
    ]
    if forced and not found and (rules := agents.get(forced.casefold())) and not Launch(command).is_interactive_shell:
        return StartedAgent(forced, rules, Invocation([command[0]], parse(rules, command[1:])))
    # In `aider claude`, the second word is a file.
    return min(found, key=lambda agent: len(agent.invocation.program), default=None)


def with_option(registry: Registry, command: Sequence[str], forced: str | None, home: str = "") -> list[str]:
    """The command with which its agent does not ask. Raises if there is none. `home` is the sandbox's."""
    if (agent := agent_of(registry, command, forced)) is None:
        cause = f"--unattended needs an agent, and `{one_line(command[0], 80)}` is none that ccmux knows"
        raise CcmuxError(f"{cause}; name its agent with --agent, or use --sandbox")
    if (rules := agent.rules.unattended) is None:
        cause = f"{agent.name} has no option not to ask, so it cannot run unattended"
        raise CcmuxError(f"{cause}; use --sandbox, or add `launch.unattended` to its rule file")
    added = parse(agent.rules, [word.replace("{home}", home) for word in rules.arguments])
    dropped = {*rules.replaces, *(each.option for each in added if each.option)}
    return _with(agent.invocation, [each for each in agent.invocation.arguments if each.option not in dropped], added)


def with_arguments(agent: StartedAgent, words: Sequence[str]) -> list[str]:
    """The agent's command with more options."""
    return _with(agent.invocation, agent.invocation.arguments, parse(agent.rules, words))


def _with(invocation: Invocation, arguments: Sequence[Argument], added: Sequence[Argument]) -> list[str]:
    at = len(arguments) - bool(arguments and arguments[-1].words[0] == "--")
    return invocation.command([word for each in (*arguments[:at], *added, *arguments[at:]) for word in each.words])
