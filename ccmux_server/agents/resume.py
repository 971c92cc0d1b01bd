"""Builds the command that continues a conversation, by the agent's `launch` rules."""

import os
import shutil
from collections.abc import Sequence

from ccmux.base.text import from_wire
from ccmux.detect.identify.registry import Registry
from ccmux.rules.launch import LaunchRules, ResumeRules
from ccmux_server.agents.common.arguments import Argument, has_one_shot_subcommand, parse, positionals, split_program
from ccmux_server.agents.common.files import read_part
from ccmux_server.agents.common.profile import Conversation
from ccmux_server.agents.launch import launch_rules

_TRANSCRIPT_HEAD_BYTES = 1 << 20


def resume_command(
    registry: Registry, agent: str | None, command: Sequence[str], conversation: Conversation | None
) -> tuple[list[str], dict[str, str]]:
    """The command, and the variables to add to the caller's. Run it in `conversation.cwd`, if known. It blocks."""
    agents = launch_rules(registry)
    agent = agent or next((name for name, rules in agents.items() if split_program(rules, command[:1])), "")
    if (rules := agents.get(agent.casefold())) is None:
        return list(command), {}
    if conversation is None or conversation.agent.casefold() != agent.casefold():
        conversation = Conversation(agent)
    variable, config_dir = rules.config_variable, conversation.config_dir
    env = {variable: from_wire(config_dir)} if variable and config_dir else {}
    found = _program(rules, command, conversation)
    if rules.resume is None or found is None or has_one_shot_subcommand(rules, found[1]):
        return list(command), env
    if any(argument.option in rules.one_shot_options for argument in found[1]):
        return list(command), env
    return [*found[0], *_arguments(rules, rules.resume, found[1], conversation)], env


def _program(
    rules: LaunchRules, command: Sequence[str], conversation: Conversation
) -> tuple[list[str], list[Argument]] | None:
    argv = [from_wire(word) for word in conversation.argv]
    if found := split_program(rules, command):
        return found
    # A wrapper may set up keys and addresses that the agent cannot do without.
    if command and _passes_arguments_on(command, argv, from_wire(conversation.cwd or "/")):
        return [command[0]], parse(rules, command[1:])
    return split_program(rules, argv) or (([argv[0]], parse(rules, argv[1:])) if argv else None)


def _passes_arguments_on(command: Sequence[str], argv: Sequence[str], cwd: str) -> bool:
    script = os.path.join(cwd, command[0]) if "/" in command[0] else shutil.which(command[0])
    text = read_part(script, 1 << 16) if script else b""
    return text.startswith(b"#!") and b'"$@"' in text and all(word in argv for word in command[1:])


def _arguments(
    rules: LaunchRules, resume: ResumeRules, arguments: Sequence[Argument], conversation: Conversation
) -> list[str]:
    session_id = conversation.session_id or ""
    dropped = rules.prompt_options + rules.new_id_options
    if session_id or not any("{id}" in word for word in resume.arguments):
        added = [word.replace("{id}", session_id) for word in resume.arguments if _has_begun(resume, conversation)]
        # It is resumed in the folder that these named, from which a relative path leads elsewhere.
        dropped += rules.conversation_options + (rules.folder_options if conversation.cwd else ())
    else:
        # With no conversation known, the one that the user chose is still the best.
        words = positionals(arguments)
        takes_latest = any(each.option in rules.latest_options for each in arguments)
        added = words[: 1 if takes_latest else 2] if words and words[0] in rules.conversation_subcommands else []
    keeps_positionals = rules.positionals == "files" or (rules.positionals == "folder" and not session_id)
    kept = (each for each in arguments if (each.option not in dropped if each.option else keeps_positionals))
    return [*added, *(word for argument in kept for word in argument.words)]


def _has_begun(resume: ResumeRules, conversation: Conversation) -> bool:
    """An agent refuses to resume a conversation in which nothing was said."""
    if conversation.transcript is None or resume.if_transcript_has is None:
        return True
    data = read_part(from_wire(conversation.transcript), _TRANSCRIPT_HEAD_BYTES)
    return len(data) == _TRANSCRIPT_HEAD_BYTES or bool(resume.if_transcript_has.search(data.decode(errors="replace")))
