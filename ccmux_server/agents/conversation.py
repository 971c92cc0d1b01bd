"""Follows the conversation of whichever agent runs in a session.

`follow`, `hook` and `poll` read files and processes. They may run in a worker thread, one at a time, and each ends by
publishing a snapshot. Everything else uses only that snapshot, so the event loop may call it meanwhile.
"""

import copy
import os
import pkgutil
import threading
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from msgspec.structs import replace

from ccmux.base.text import from_wire, one_line
from ccmux.config.prices import Prices
from ccmux.detect.observations import Facts
from ccmux.detect.registry import AgentKind, Registry
from ccmux.detect.tool_calls import ToolCalls
from ccmux.events import Usage
from ccmux.rules.files import BUILT_IN_FOLDER
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents import launchers
from ccmux_server.agents.by_rules import FilesProfile
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.profile import SESSION_ID, AgentProcess, AgentProfile, Conversation, inspect
from ccmux_server.agents.spent import UsageSince, session_total, with_conversation
from ccmux_server.agents.turns import TurnHistory
from ccmux_server.agents.usage import ConversationUsage
from ccmux_server.system.processes import descends_from, describe

__all__ = ["Conversation", "ConversationWatch", "SessionStart", "counts_tokens", "keeps_transcript", "profile_of"]


def _find_profiles() -> dict[str, type[AgentProfile]]:
    """By agent. One that has a pattern file may have a profile in `NAME.py` or, if it needs more, `NAME/profile.py`."""
    found = {}
    for module in pkgutil.iter_modules([os.path.dirname(__file__)]):
        if os.path.exists(f"{BUILT_IN_FOLDER}/{module.name}.yaml"):
            imported = import_module(f"{__package__}.{module.name}{'.profile' if module.ispkg else ''}")
            found[module.name] = getattr(imported, f"{module.name.title()}Profile")
    return found


_PROFILES = _find_profiles()


def _time_zone(env: dict[str, str]) -> str:
    """The zone in which the agent prints times. Where it has no name, today's offset stands in."""
    if name := env.get("TZ", "").removeprefix(":"):
        return name
    return os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2] or time.strftime("%z")


def profile_of(agent: str, rules: LaunchRules) -> type[AgentProfile]:
    return _PROFILES.get(agent.casefold(), FilesProfile if rules.files else AgentProfile)


def keeps_transcript(agent: str) -> bool:
    return _PROFILES.get(agent.casefold(), AgentProfile).keeps_transcript


def counts_tokens(agent: str) -> bool:
    return keeps_transcript(agent) and _PROFILES[agent.casefold()].counts_tokens


class ConversationSnapshot(NamedTuple):
    conversation: Conversation | None
    usage: ConversationUsage


class SessionStart(NamedTuple):
    """How the session was started, in wire form. It stands in for what an agent hides by setting its title."""

    command: Sequence[str]
    place_variables: Mapping[str, str]


class ConversationWatch:
    def __init__(
        self, prices: Prices, registry: Registry, saved: Conversation | None = None, start: SessionStart | None = None
    ) -> None:
        self._start = start or SessionStart((), {})
        self.prices = prices
        self.registry = registry
        self.turns = TurnHistory()
        self.snapshot = ConversationSnapshot(saved, ConversationUsage())
        """Take this once where a conversation and its usage must belong together."""
        self.behind = False
        """Poll again shortly: more is left to read, or the agent has just stopped working and may still be writing."""
        self.keeps_transcript = False
        """Whether `turns` will tell when a turn of the running agent ends."""
        self.tool_calls: ToolCalls | None = None
        """None until the transcript has been read to its end."""
        self._agent_runs = False
        self._profile: AgentProfile | None = None
        self._followed_pid: int | None = None
        self._facts: Facts | None = None
        self._spent = saved.spent if saved else {}
        self._before_import = saved.before_import if saved else {}
        self._publishing = threading.Lock()
        if saved:
            self._begin(saved.agent).restore(saved)

    @property
    def conversation(self) -> Conversation | None:
        return self.snapshot.conversation

    @property
    def has_unread(self) -> bool:
        """The agent's files hold more than the last poll had time for."""
        return (profile := self._profile) is not None and profile.behind

    @property
    def usage_by_model(self) -> dict[str, Usage]:
        return dict(self.snapshot.usage.by_model)

    @property
    def cost_by_model(self) -> dict[str, float | None]:
        return self.snapshot.usage.cost_by_model(self.prices)

    def note_session_id(self, session_id: str | None) -> None:
        """Takes the id on the screen, for an agent that has no profile of its own. Call it again after `follow`."""
        profile, is_valid = self._profile, SESSION_ID.fullmatch(session_id or "")
        if type(profile) is AgentProfile and is_valid and session_id != profile.session_id:
            profile.session_id = session_id
            self._publish(profile)

    def follow(self, agent: str | None, pid: int | None) -> None:
        """When the agent is gone its conversation is kept, and its last lines are still read."""
        ran_on = self._agent_runs
        self._agent_runs, self.keeps_transcript = agent is not None, keeps_transcript(agent or "")
        if agent is None:
            return
        profile, earlier, self._facts = self._profile, self.conversation, None
        if profile and profile.agent == agent and pid in (None, self._followed_pid):
            return
        process, self._followed_pid = self._inspect(agent, pid), pid
        if profile is None or earlier is None or profile.agent != agent:
            profile = self._begin(agent)
        elif ran_on and process and profile.process and process.started <= profile.process.started:
            return  # The agent has ended, and its launcher is about to.
        elif (
            process
            and (old := earlier.pid)
            and not (descends_from(old, process.pid) or descends_from(process.pid, old))
        ):
            profile = self._begin(agent)  # A new run: neither process is the other's launcher.
            if earlier.session_id and earlier.session_id in (word.rpartition("=")[2] for word in process.argv):
                profile.restore(Conversation(agent, earlier.session_id, earlier.transcript, begun=earlier.begun))
        if process and (profile.process is None or not descends_from(profile.process.pid, process.pid)):
            profile.attach(process)
        self._publish(profile)

    def hook(self, payload: dict[str, Any]) -> bool:
        """False if the hook is not from this session's own agent. It may come before any agent is recognised."""
        profile = self._profile or next(
            (self._begin(agent) for agent, rules in launch_rules(self.registry).items() if rules.hooks), None
        )
        if profile is None:
            return False
        is_own, kind = profile.hook(payload), self.registry.get(profile.agent)
        self._publish(profile)
        return is_own and bool(profile.rules.hooks or (isinstance(kind, AgentKind) and kind.rules.hooks))

    def poll(self) -> Facts | None:
        """All that is known, if any of it has changed."""
        if (profile := self._profile) is None:
            return None
        profile.poll()
        self.keeps_transcript = self._agent_runs and profile.follows_turns
        profile.note_beginning()
        # Any output may be a turn's last, with no hook to say so, and the agent's files follow a moment later.
        in_turn = bool(self.turns.recorded) and self.turns.recorded[-1].outcome is None
        again = profile.flushing or (in_turn and not self.behind)
        behind = profile.behind or (again and not (profile.process and describe(profile.process.pid) is None))
        # The tokens of a partly read transcript are too few, so they are not reported.
        if profile.usage and profile.counts_tokens and profile.session_id and not profile.behind:
            self._spent = with_conversation(self._spent, profile.session_id, self._own_usage(profile), self.prices)
        if profile.usage and not profile.behind:
            self.tool_calls = self.turns.calls.current(profile.cwd or "", self.turns.process_started)
        self._publish(profile)
        self.behind = behind
        if profile.behind and self._facts and self._facts.session_id == profile.session_id:
            return None
        total = session_total(self._spent, profile.session_id, self.prices)
        facts = Facts(
            session_id=profile.session_id,
            model=profile.model and one_line(profile.model, 200),
            **total._asdict(),
            context_tokens=None if profile.behind else profile.context_tokens,
            context_window=profile.context_window,
            resets_at=profile.resets_at,
            time_zone=_time_zone(profile.process.env if profile.process else {}),
        )
        changed, self._facts = facts != self._facts, facts
        return facts if changed else None

    def _publish(self, profile: AgentProfile) -> None:
        with self._publishing:
            if profile is self._profile:  # `follow` may have replaced it during `note_session_id`.
                # Usage comes first, so that whoever sees a turn end also sees its tokens.
                conversation = replace(profile.conversation, spent=self._spent, before_import=self._before_import)
                self.snapshot = ConversationSnapshot(conversation, self._own_usage(profile))
                self.turns.publish()

    def _own_usage(self, profile: AgentProfile) -> ConversationUsage:
        usage = copy.copy(profile.usage) or ConversationUsage()
        earlier = self._before_import.get(profile.session_id or "")
        return UsageSince(usage, earlier) if earlier else usage

    def _inspect(self, agent: str, pid: int | None) -> AgentProcess | None:
        rules, command = self._rules(agent), [from_wire(word) for word in self._start.command]
        env = {name: from_wire(value) for name, value in self._start.place_variables.items()}
        if (given := launchers.through(rules, agent, launchers.Launch(command), None)) is None:
            return inspect(rules, pid, env)
        env |= dict(word.split("=", 1) for word in given.program if "=" in word)  # as in `env A=1 claude`
        process = inspect(rules, pid, env)
        return process and process._replace(arguments=process.arguments or given.arguments)

    def _rules(self, agent: str) -> LaunchRules:
        return launch_rules(self.registry).get(agent.casefold()) or LaunchRules()

    def _begin(self, agent: str) -> AgentProfile:
        rules = self._rules(agent)
        self._profile = profile_of(agent, rules)(agent, rules, self.turns)
        return self._profile
