"""What a calling agent may do. Each refusal names the setting that would allow it."""

import re
from collections.abc import Mapping, Sequence

from ccmux.config.settings import Mcp
from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo, TaskInfo
from ccmux.terminal.keys import paste
from ccmux.terminal.modes import Modes
from ccmux.wire.driving import is_command
from ccmux.wire.pull_requests import Issue

_MODEL = re.compile(r"\w[\w./:@\[\]-]{0,199}")
_HARMLESS_COMMANDS = ("/clear", "/compact", "/new")


class Policy:
    """`agents` has each known agent's program. `caller` is the uid of the session that the caller itself runs in."""

    def __init__(self, settings: Mcp, agents: Mapping[str, str], caller: str | None) -> None:
        self.settings = settings
        self.agents = agents
        self.started: set[str] = set()
        self.added_tasks: set[str] = set()
        self._caller = caller

    def command(self, agent: str, model: str | None, args: Sequence[str]) -> list[str]:
        if agent not in self.agents and not self.settings.any_command:
            raise _refusal(f"{agent!r} is not one of the known agents ({', '.join(self.agents)})", "any_command")
        # No list of the flags that skip confirmations could be complete, so none is let through.
        if args and not (self.settings.answer_confirmations or self.settings.any_command):
            raise _refusal("arguments could skip the agent's confirmations", "answer_confirmations")
        if model is not None and not _MODEL.fullmatch(model):
            raise CcmuxError(f"{model[:80]!r} is not the name of a model")
        return [self.agents.get(agent, agent), *(["--model", model] if model else []), *args]

    def sees(self, info: SessionInfo) -> bool:
        return info.uid != self._caller and (self.settings.all_sessions or info.uid in self.started)

    def check_session(self, info: SessionInfo) -> None:
        if info.uid == self._caller:
            raise CcmuxError(f"session {info.name} is the one that you are running in")
        if not self.sees(info):
            raise _refusal(f"session {info.name} was not started through this server", "all_sessions")

    def check_typing(self, info: SessionInfo) -> None:
        if not (self.settings.any_command or info.uid in self.started or info.agent in self.agents):
            raise _refusal(f"session {info.name} runs no known agent, so text could be a command", "any_command")

    def check_repeating(self, info: SessionInfo) -> None:
        """A fork runs its original's command again, and the caller may then type into it."""
        if not (self.settings.any_command or info.uid in self.started or info.agent in self.agents):
            raise _refusal(f"session {info.name} runs no known agent, so its fork would run a command", "any_command")

    def check_prompt(self, prompt: str) -> None:
        text = paste(prompt, Modes()).decode().strip()
        if is_command(text) and text not in _HARMLESS_COMMANDS and not self.settings.any_command:
            allowed = ", ".join(_HARMLESS_COMMANDS)
            raise _refusal(f"a slash command other than {allowed} could run a program or grant rights", "any_command")

    def sees_task(self, task: TaskInfo) -> bool:
        its_own = task.uid is not None and task.uid == self._caller
        return not its_own and (self.settings.all_sessions or task.id in self.added_tasks)

    def check_sees_task(self, task: TaskInfo) -> None:
        if not self.sees_task(task):
            raise _refusal(f"task {task.id} was not added through this server, or is your own", "all_sessions")

    def check_task(self, check: str | None, *, merge: bool, pr: bool = False, unattended: bool = False) -> None:
        if unattended and not self.settings.answer_confirmations:
            raise _refusal("an unattended agent asks the user nothing", "answer_confirmations")
        if check is not None and not self.settings.any_command:
            raise _refusal("a check is a shell command", "any_command")
        if merge and not self.settings.any_command:
            raise _refusal("a merge changes the user's branch", "any_command")
        if pr and not self.settings.any_command:
            raise _refusal("a pull request is pushed in the user's name", "any_command")

    def check_issue(self, issue: Issue) -> None:
        """No setting allows this, and the refusal has none of the issue's text."""
        if not issue.may_write:
            raise CcmuxError(
                f"the author of issue #{issue.number} may not write to the repository; only the user can read it and"
                " queue it"
            )

    def check_removing_comments(self, *, its_own: bool) -> None:
        if not (its_own or self.settings.any_command):
            raise _refusal("only comments that were added through this server can be removed", "any_command")

    def check_interrupt(self, info: SessionInfo) -> None:
        if info.confirmation and not self.settings.answer_confirmations:
            raise _refusal(f"session {info.name} has a confirmation open for the user", "answer_confirmations")


def _refusal(cause: str, setting: str) -> CcmuxError:
    return CcmuxError(f"{cause}; only the user can allow that, with `mcp: {{{setting}: true}}` in ccmux's config.yaml")
