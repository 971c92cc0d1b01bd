"""The command that continues a conversation."""

import os
import re
import shutil
from collections.abc import Sequence

from ccmux.base.text import from_wire
from ccmux_server.agents.common.arguments import SYNTAX, Argument, has_subcommand, parse, positionals, split_program
from ccmux_server.agents.common.files import head
from ccmux_server.agents.common.record import CONFIG_VARIABLES, Conversation

_RESUME = {"claude": "--resume", "codex": "resume", "gemini": "--resume", "opencode": "--session"}
# Gemini opens every chat with a message of its own, in the user's name.
_SPOKEN = re.compile(rb'"(?:type|role)": ?"(?:user|assistant|gemini)"(?!,"content":\[\{"text":"<session_context>)')


def resume_command(
    agent: str | None, command: Sequence[str], conversation: Conversation | None
) -> tuple[list[str], dict[str, str]]:
    """The command, and the variables to add to the caller's. Run it in `conversation.cwd`, where that is known."""
    agent = agent or next((name for name in SYNTAX if split_program(name, command[:1])), None)
    if agent not in SYNTAX:
        return list(command), {}
    if conversation is None or conversation.agent != agent:
        conversation = Conversation(agent)
    config_dir = conversation.config_dir
    env = {CONFIG_VARIABLES[agent]: from_wire(config_dir)} if config_dir and agent in CONFIG_VARIABLES else {}
    found = _program(command, conversation)
    if found is None or _is_one_shot(agent, found[1]):
        return list(command), env
    return [*found[0], *_arguments(found[1], conversation)], env


def _program(command: Sequence[str], conversation: Conversation) -> tuple[list[str], list[Argument]] | None:
    agent, argv = conversation.agent, [from_wire(word) for word in conversation.argv]
    if found := split_program(agent, command):
        return found
    # A wrapper may set up keys and addresses that the agent cannot do without.
    if command and _passes_arguments_on(command, argv, from_wire(conversation.cwd or "/")):
        return [command[0]], parse(agent, command[1:])
    return split_program(agent, argv) or (([argv[0]], parse(agent, argv[1:])) if argv else None)


def _passes_arguments_on(command: Sequence[str], argv: Sequence[str], cwd: str) -> bool:
    script = os.path.join(cwd, command[0]) if "/" in command[0] else shutil.which(command[0])
    text = head(script, 1 << 16) if script else b""
    return text.startswith(b"#!") and b'"$@"' in text and all(word in argv for word in command[1:])


def _is_one_shot(agent: str, arguments: Sequence[Argument]) -> bool:
    options = SYNTAX[agent].one_shot.split()
    return has_subcommand(agent, arguments) or any(argument.option in options for argument in arguments)


def _arguments(arguments: Sequence[Argument], conversation: Conversation) -> list[str]:
    agent, session_id = conversation.agent, conversation.session_id
    syntax = SYNTAX[agent]
    dropped = syntax.prompts.split()
    if agent == "aider":
        choice, dropped = ["--restore-chat-history"], dropped + syntax.choices.split()
    elif session_id:
        choice = [_RESUME[agent], session_id] if _has_begun(conversation) else []
        dropped += syntax.choices.split()
        if agent == "codex" and conversation.cwd:
            dropped += ["-C", "--cd"]  # It is resumed in that folder, from which a relative path leads elsewhere.
    else:
        # With no conversation known, the one that the user chose is still the best. An id can be given only once.
        choice = _codex_choice(arguments) if agent == "codex" else []
        dropped.append("--session-id")
    # Aider's are files. opencode's is its folder, in which it is already if its conversation is known.
    keeps_positionals = agent == "aider" or (agent == "opencode" and not session_id)
    kept = (each for each in arguments if (each.option not in dropped if each.option else keeps_positionals))
    return [*choice, *(word for argument in kept for word in argument.words)]


def _codex_choice(arguments: Sequence[Argument]) -> list[str]:
    words = positionals(arguments)
    if words[:1] not in (["resume"], ["fork"]):
        return []
    return words[: 1 if any(argument.option == "--last" for argument in arguments) else 2]


def _has_begun(conversation: Conversation) -> bool:
    """An agent refuses to resume a conversation in which nothing was said."""
    if conversation.transcript is None:
        return True
    text = head(from_wire(conversation.transcript), 1 << 20)
    return len(text) == 1 << 20 or _SPOKEN.search(text) is not None
