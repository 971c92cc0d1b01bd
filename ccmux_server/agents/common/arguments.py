"""Enough of each agent's command line to tell its options from its prompt."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple


class Syntax(NamedTuple):
    """Each field but the first is a list of words. An option in none of them is taken to have a value if one follows:
    a wrongly kept word makes a visible error, but a wrongly dropped one could silently lift a restriction.
    """

    program: str
    """Matches the word of a command line that names the agent."""
    switches: str = ""
    """Options that take no value."""
    lists: str = ""
    """Options that take all the values that follow."""
    subcommands: str = ""
    """Those that hold no interactive conversation."""
    prompts: str = ""
    """Options that belong to the first prompt."""
    choices: str = ""
    """Options that choose or create the conversation."""
    one_shot: str = ""
    """Options with which the agent does one job and exits."""


SYNTAX = {
    "claude": Syntax(
        r"(.*/)?claude(\.exe)?|(.*/)?@anthropic-ai/claude-code(@[^/]+|/cli\.js)?|.*/claude/versions/[^/]+",
        switches="""--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --bg --background
            --bare --brief --chrome --no-chrome -c --continue --dangerously-skip-permissions --desktop --mcp-debug
            --disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session --forward-subagent-text
            --ide --include-hook-events --include-partial-messages --no-session-persistence -p --print --restricted
            --replay-user-messages --safe-mode --strict-mcp-config --tmux --verbose -h --help -v --version""",
        lists="""--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file
            --mcp-config --tools""",
        subcommands="""accept-program agents attach auth auto-mode config daemon doctor gateway import install kill logs
            mcp migrate-installer plugin plugins purge rc remote-control respawn rm setup-token stop ultrareview update
            upgrade""",
        choices="-c --continue -r --resume --session-id --fork-session --from-pr --teleport -w --worktree --tmux",
        one_shot="-p --print -h --help -v --version --bg --background",
    ),
    "codex": Syntax(
        r"(.*/)?codex(\.js)?|@openai/codex(@.+)?",
        switches="""--strict-config --cloud --oss --approve-for-me --dangerously-bypass-approvals-and-sandbox --yolo
            --dangerously-bypass-hook-trust --worktree --search --no-alt-screen --no-daemon --full-auto --last --all
            --include-non-interactive""",
        lists="-i --image",
        subcommands="""agents exec e review login logout mcp mcp-server plugin app-server remote-control completion
            update doctor sandbox debug queue archive delete unarchive migrate-rollouts migrate-nfs-db exec-server
            features help apply cloud""",
        prompts="-i --image",
        choices="--last --all --include-non-interactive --worktree",
        one_shot="-h --help -V --version",
    ),
    "gemini": Syntax(
        r"(.*/)?gemini(\.js)?|(.*/)?@google/gemini-cli(@[^/]+|/dist/index\.js)?",
        switches="""-d --debug --skip-trust -s --sandbox -y --yolo --screen-reader --raw-output
            --accept-raw-output-risk""",
        subcommands="mcp extensions extension skills skill hooks hook gemma models",
        prompts="-i --prompt-interactive",
        choices="-r --resume --session-id --session-file -w --worktree",
        one_shot="-p --prompt -h --help -v --version",
    ),
    "opencode": Syntax(
        r"(.*/)?\.?opencode(\.exe)?|opencode-ai(@.+)?",
        switches="--print-logs --pure --mdns -c --continue --fork --auto --mini --no-replay",
        subcommands="""completion acp mcp attach run debug providers auth agent upgrade uninstall serve web models stats
            export import github pr session plugin plug db""",
        prompts="--prompt",
        choices="-c --continue -s --session --fork",
        one_shot="-h --help -v --version",
    ),
    "aider": Syntax(
        r"(.*/)?aider(-chat)?|.*/aider/(__)?main(__)?\.py",
        switches="--restore-chat-history --no-restore-chat-history",
        prompts="--load",
        choices="--restore-chat-history --no-restore-chat-history",
        one_shot="-m --msg --message -f --message-file -h --help --version",
    ),
}


class Argument(NamedTuple):
    option: str | None
    """None for a positional argument."""
    words: tuple[str, ...]

    @property
    def value(self) -> str | None:
        if self.option is None or len(self.words) > 1:
            return self.words[-1]
        return self.words[0][len(self.option) :].removeprefix("=") or None


def parse(agent: str, words: Sequence[str]) -> list[Argument]:
    """`words` follow the program's name."""
    switches, lists = SYNTAX[agent].switches.split(), SYNTAX[agent].lists.split()
    arguments: list[Argument] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word == "--":
            return [*arguments, Argument(None, (word, *rest))]
        if not _is_option(word):
            arguments.append(Argument(None, (word,)))
            continue
        option = word.partition("=")[0] if word.startswith("--") else word[:2]
        taken = [word]
        if option in switches and len(option) == 2 and word[2:3].isalpha():
            taken, rest = [option], [f"-{word[2:]}", *rest]
        elif option == word and option not in switches:
            while rest and not _is_option(rest[0]) and (len(taken) == 1 or option in lists):
                taken.append(rest.pop(0))
        arguments.append(Argument(option, tuple(taken)))
    return arguments


def value_of(arguments: Sequence[Argument], *options: str) -> str | None:
    return next((argument.value for argument in reversed(arguments) if argument.option in options), None)


def positionals(arguments: Sequence[Argument]) -> list[str]:
    return [argument.words[0] for argument in arguments if argument.option is None]


def has_subcommand(agent: str, arguments: Sequence[Argument]) -> bool:
    return any(word in SYNTAX[agent].subcommands.split() for word in positionals(arguments)[:1])


def split_program(agent: str, command: Sequence[str]) -> tuple[list[str], list[Argument]] | None:
    """The words that start the agent (`npx -y @openai/codex`), and its arguments; None if no word names it."""
    for index, word in enumerate(command):
        if re.fullmatch(SYNTAX[agent].program, word) and not (os.path.isabs(word) and os.path.isdir(word)):
            return list(command[: index + 1]), parse(agent, command[index + 1 :])
    return None


def _is_option(word: str) -> bool:
    return re.match(r"--$|--?[A-Za-z][\w.-]*(=|$)|-[A-Za-z]", word) is not None
