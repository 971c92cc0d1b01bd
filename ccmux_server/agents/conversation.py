"""Follows the conversation of whichever agent runs in a session."""

from typing import Any

from ccmux.base.text import one_line
from ccmux.config.prices import Prices
from ccmux.detect.evidence.observations import Facts
from ccmux.events import Usage
from ccmux_server.agents.by_folder import GeminiLink, OpencodeLink
from ccmux_server.agents.claude.reader import ClaudeReader
from ccmux_server.agents.codex.reader import CodexReader
from ccmux_server.agents.common.process import inspect
from ccmux_server.agents.common.reader import ConversationReader
from ccmux_server.agents.common.record import Conversation
from ccmux_server.agents.common.turns import Turns
from ccmux_server.system.processes import descends_from, describe

__all__ = ["Conversation", "ConversationWatch"]

_LINKS: dict[str, type[ConversationReader]] = {
    "claude": ClaudeReader,
    "codex": CodexReader,
    "gemini": GeminiLink,
    "opencode": OpencodeLink,
}


class ConversationWatch:
    def __init__(self, prices: Prices, saved: Conversation | None = None) -> None:
        self.prices = prices
        self.turns = Turns()
        self.behind = False
        """Poll again shortly: more is left to read, or the agent has just come to rest and may still be writing."""
        self._link: ConversationReader | None = None
        self._followed: int | None = None
        self._facts: Facts | None = None
        if saved:
            self._begin(saved.agent).restore(saved)

    @property
    def conversation(self) -> Conversation | None:
        return self._link.conversation if self._link else None

    @property
    def usage_by_model(self) -> dict[str, Usage]:
        return dict(self._link.ledger.by_model) if self._link and self._link.ledger else {}

    @property
    def cost_by_model(self) -> dict[str, float | None]:
        return self._link.ledger.cost_by_model(self.prices) if self._link and self._link.ledger else {}

    def follow(self, agent: str | None, pid: int | None) -> None:
        """When the agent is gone its conversation is kept, and its last lines are still read."""
        if agent is None:
            return
        self._facts = None
        if self._link and self._link.agent == agent and pid in (None, self._followed):
            return
        process, earlier = inspect(agent, pid), self.conversation
        link, self._followed = self._link, pid
        if link is None or earlier is None or link.agent != agent:
            link = self._begin(agent)
        elif process and earlier.pid is not None and not _same_run(earlier.pid, process.pid):
            link = self._begin(agent)
            if earlier.session_id and earlier.session_id in process.argv:
                link.restore(Conversation(agent, earlier.session_id, earlier.transcript))
        if process and (link.process is None or not descends_from(link.process.pid, process.pid)):
            link.attach(process)

    def hook(self, payload: dict[str, Any]) -> bool:
        """False if the hook is not from this session's own agent."""
        link = self._link or self._begin("claude")
        return isinstance(link, ClaudeReader) and link.hook(payload)

    def poll(self) -> Facts | None:
        """All that is known, if any of it has changed."""
        link = self._link
        if link is None:
            self.behind = False
            return None
        link.poll()
        # Any output may be a turn's last, with no hook to say so, and the agent's files follow a moment later.
        in_turn = bool(self.turns.latest) and self.turns.latest[-1].outcome is None
        again = link.flushing or (in_turn and not self.behind)
        self.behind = link.behind or (again and not (link.process and describe(link.process.pid) is None))
        if link.behind and self._facts and self._facts.session_id == link.session_id:
            return None
        # Half a transcript's tokens are not the conversation's.
        ledger = None if link.behind else link.ledger
        facts = Facts(
            session_id=link.session_id,
            model=link.model and one_line(link.model, 200),
            usage=ledger.usage if ledger else None,
            cost=ledger.cost(self.prices) if ledger else None,
        )
        changed, self._facts = facts != self._facts, facts
        return facts if changed else None

    def _begin(self, agent: str) -> ConversationReader:
        self._link = _LINKS.get(agent, ConversationReader)(agent, self.turns)
        return self._link


def _same_run(one: int, other: int) -> bool:
    """An agent's launcher and the program that it starts are one run."""
    return descends_from(one, other) or descends_from(other, one)
