"""Decides how a session starts again: the command that continues its conversation, by the agent's `launch` rules."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ccmux.base.text import from_wire, one_line
from ccmux.detect.registry import Registry
from ccmux.rules.launch import LaunchRules, ResumeRules
from ccmux_server.agents import launchers
from ccmux_server.agents.arguments import Argument, is_one_shot, positionals, split_program
from ccmux_server.agents.launch import is_own_settings, launch_rules
from ccmux_server.agents.launchers import Invocation, Launch
from ccmux_server.agents.profile import Conversation, has_begun
from ccmux_server.agents.variables import VariableSummary


class ResumePlan(NamedTuple):
    command: list[str]
    variables: dict[str, str | None]
    """What to change in the caller's environment. None removes a variable."""
    folder: str
    repeats: bool = False
    """The command is the old one, so it may do its work a second time."""
    continues: bool = False
    """The command brings the conversation back."""
    obstacle: str | None = None
    """Why it cannot, although it should."""
    notes: tuple[str, ...] = ()
    """What the user should be told once it has started."""
    had_variables: VariableSummary | None = None
    """What the command was run with, if that was not the session's own environment."""

    @property
    def shell_line(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items() if value]
        return " ".join(["cd", shlex.quote(self.folder), "&&", *settings, shlex.join(self.command)])


def resume_command(
    registry: Registry,
    agent: str | None,
    command: Sequence[str],
    conversation: Conversation | None,
    *,
    folder: str = "/",
    program: str | None = None,
    even_one_shot: bool = False,
) -> ResumePlan:
    """`command` ran the file `program` in `folder`. It blocks.

    A run that held no interactive conversation is run again, unless `even_one_shot`.
    """
    agents = launch_rules(registry)
    agent = agent or next((name for name, rules in agents.items() if split_program(rules, command[:1])), "")
    unchanged = ResumePlan(list(command), {}, folder, repeats=True)
    if (rules := agents.get(agent.casefold())) is None:
        return unchanged
    if conversation is None or conversation.agent.casefold() != agent.casefold():
        conversation = Conversation(agent)
    variables = place_variables(rules, conversation)
    own = launchers.direct(rules, [from_wire(word) for word in conversation.argv])
    launch = Launch(command, folder, program)
    found = launchers.through(rules, agent, launch, own)
    is_sessions_command = found is not None
    if found is None and (typed := conversation.launcher):
        launch = Launch([from_wire(word) for word in typed.argv], from_wire(typed.cwd))
        found = launchers.through(rules, agent, launch, own)
    notes = []
    if found is None and own and conversation.launcher and not launch.is_interactive_shell:
        shown = one_line(shlex.join(launch.words), 80)
        notes.append(f"{agent} now runs without `{shown}`, through which it could not be given its conversation")
    if (invocation := found or own) is None:
        return unchanged._replace(variables=variables)
    if rules.resume is None:
        has_no_work = is_sessions_command and not invocation.arguments
        afresh = [f"{agent} starts afresh, since its rule file has no `launch.resume`"] * bool(conversation.session_id)
        return unchanged._replace(variables=variables, repeats=not has_no_work, notes=tuple(afresh))
    if any(each and is_one_shot(rules, each.arguments) for each in (found, own)):
        if not (even_one_shot and own):
            return unchanged._replace(variables=variables)
        found, invocation = None, own._replace(arguments=[])  # Its options may work only in such a run.
    begun, obstacle = _check_transcript(rules, conversation)
    continues = begun and bool(conversation.session_id or not _needs_id(rules.resume))
    if not continues and (conversation.session_id or not _chooses_conversation(rules, invocation.arguments)):
        reason = "no conversation of it is known" if begun else "nothing was said to it"
        notes.append(f"{agent} starts afresh, since {reason}")
    place = launch.folder if invocation.changes_folder or not conversation.cwd else from_wire(conversation.cwd)
    if found and place != launch.folder:
        invocation = invocation._replace(program=[_from_anywhere(word, launch.folder) for word in found.program])
    words = invocation.command(_arguments(rules, rules.resume, invocation.arguments, conversation, begun))
    had = None if is_sessions_command else conversation.variables
    return ResumePlan(words, variables, place, False, continues, obstacle, tuple(notes), had)


def fresh_command(
    registry: Registry, agent: str | None, launch: Launch, conversation: Conversation | None
) -> tuple[list[str], str]:
    """The command and the folder for a second agent like the one that `launch` started. It has that one's options, but
    neither its prompt nor its conversation. Reads files, so call it in a thread.
    """
    agents, unchanged = launch_rules(registry), (list(launch.words), launch.folder)
    agent = agent or next((name for name, rules in agents.items() if split_program(rules, launch.words[:1])), "")
    if (rules := agents.get(agent.casefold())) is None or launch.is_interactive_shell:
        return unchanged
    if conversation is None or conversation.agent.casefold() != agent.casefold():
        conversation = Conversation(agent)
    own = launchers.direct(rules, [from_wire(word) for word in conversation.argv])
    found = launchers.through(rules, agent, launch, own)
    if (invocation := found or own) is None:
        return unchanged
    # An option such as `--worktree`, or a launcher that is left out, may have taken the agent to another folder.
    has_moved = found is None or any(each.option in rules.conversation_options for each in found.arguments)
    folder = from_wire(conversation.cwd) if has_moved and conversation.cwd else launch.folder
    dropped = rules.prompt_options + rules.new_id_options + rules.conversation_options
    dropped += rules.folder_options if folder != launch.folder else ()
    keeps_positionals = rules.positionals == "files" or (rules.positionals == "folder" and folder == launch.folder)
    # The options of a run that ends by itself may work only in such a run.
    arguments = [] if is_one_shot(rules, invocation.arguments) else invocation.arguments
    kept = _kept_words(arguments, dropped, keeps_positionals, conversation)
    if kept == _kept_words(invocation.arguments, (), True, Conversation(agent)):
        return unchanged
    if folder != launch.folder:
        invocation = invocation._replace(program=[_from_anywhere(word, launch.folder) for word in invocation.program])
    return invocation.command(kept), folder


def command_elsewhere(
    registry: Registry, agent: str | None, launch: Launch, conversation: Conversation | None
) -> list[str]:
    """The command for an agent like the one that ran in `launch`, to be run in another folder.

    It has that agent's options, but nothing that chooses a prompt, a conversation or a folder. A launcher that goes to
    a folder of its own is left out. Reads files, so call it in a thread.
    """
    if agent is None or (rules := launch_rules(registry).get(agent.casefold())) is None:
        return list(launch.words)
    if conversation is None or conversation.agent.casefold() != agent.casefold():
        conversation = Conversation(agent)
    own = launchers.direct(rules, [from_wire(word) for word in conversation.argv])
    found = None if launch.is_interactive_shell else launchers.through(rules, agent, launch, own)
    if (invocation := found if found and not found.changes_folder else own) is None:
        return [agent] if launch.is_interactive_shell else list(launch.words)
    dropped = rules.prompt_options + rules.new_id_options + rules.conversation_options + rules.folder_options
    arguments = [] if is_one_shot(rules, invocation.arguments) else invocation.arguments
    return invocation.command(_kept_words(arguments, dropped, rules.positionals == "files", conversation))


def command_that_resumes(rules: LaunchRules, invocation: Invocation, conversation: Conversation) -> list[str]:
    """The command with which the agent goes on with that conversation. A prompt among its arguments is kept."""
    added = (
        [word.replace("{id}", conversation.session_id or "") for word in rules.resume.arguments] if rules.resume else []
    )
    dropped = rules.new_id_options + rules.conversation_options
    return invocation.command(added + _kept_words(invocation.arguments, dropped, True, conversation))


def place_variables(rules: LaunchRules, conversation: Conversation) -> dict[str, str | None]:
    """A conversation is only in the folder that it began in, also if that was the default one."""
    variables = dict(conversation.data_variables)
    if rules.config_variable and (conversation.config_dir or conversation.argv):
        variables[rules.config_variable] = conversation.config_dir
    return {name: value and from_wire(value) for name, value in variables.items()}


def _check_transcript(rules: LaunchRules, conversation: Conversation) -> tuple[bool, str | None]:
    """Whether anything was said, for an agent refuses to resume nothing; and what is wrong if that has gone."""
    if conversation.transcript is None or has_begun(rules, path := from_wire(conversation.transcript)):
        return True, None
    if not conversation.begun:
        return False, None
    return True, f"the transcript of its conversation, {one_line(path)}, is gone or empty"


def _from_anywhere(word: str, folder: str) -> str:
    path = os.path.normpath(os.path.join(folder, word))
    return path if ("/" in word or "." in word) and os.path.isfile(path) else word


def _chooses_conversation(rules: LaunchRules, arguments: Sequence[Argument]) -> bool:
    options = {each.option for each in arguments} - {*rules.new_id_options}
    subcommand = "".join(positionals(arguments)[:1])
    return subcommand in rules.conversation_subcommands or not options.isdisjoint(rules.conversation_options)


def _needs_id(resume: ResumeRules) -> bool:
    return any("{id}" in word for word in resume.arguments)


def _arguments(
    rules: LaunchRules, resume: ResumeRules, arguments: Sequence[Argument], conversation: Conversation, begun: bool
) -> list[str]:
    session_id = conversation.session_id or ""
    dropped = rules.prompt_options + rules.new_id_options
    if session_id or not _needs_id(resume):
        added = [word.replace("{id}", session_id) for word in resume.arguments if begun]
        # It is resumed in the folder that these named, from which a relative path leads elsewhere.
        dropped += rules.conversation_options + (rules.folder_options if conversation.cwd else ())
    else:
        # With no conversation known, the one that the user chose is still the best.
        words = positionals(arguments)
        takes_latest = any(each.option in rules.latest_options for each in arguments)
        added = words[: 1 if takes_latest else 2] if words and words[0] in rules.conversation_subcommands else []
    keeps_positionals = rules.positionals == "files" or (rules.positionals == "folder" and not session_id)
    return added + _kept_words(arguments, dropped, keeps_positionals, conversation)


def _kept_words(
    arguments: Sequence[Argument], dropped: Sequence[str], keeps_positionals: bool, conversation: Conversation
) -> list[str]:
    kept = [each for each in arguments if (each.option not in dropped if each.option else keeps_positionals)]
    # An option that the rules do not know looks as if the prompt were its value.
    prompt = from_wire(conversation.prompt_argument or "")
    hides_prompt = prompt and prompt not in (each.value for each in arguments if each.option is None)
    words: list[str] = []
    for each in kept:
        if not is_own_settings(each):
            words += each.words[:-1] if hides_prompt and each.words[1:][-1:] == (prompt,) else each.words
    return words
