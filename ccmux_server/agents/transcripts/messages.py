"""Builds a conversation's turns, tokens and log from its messages, whichever agent wrote them.

Most transcripts do not mark the end of a turn. A reply that calls no tool is its end, unless the agent goes on by
itself, and so is an error, unless the agent tries again. So an end is provisional: it counts once the screen shows the
agent at rest, or once the next prompt has come.

The values come straight from an agent's JSON. One of the wrong type counts as missing.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ccmux.events import Usage
from ccmux_server.agents.files import unix_time
from ccmux_server.agents.json_values import field, parts_in, text_in
from ccmux_server.agents.turns import INTERRUPTED, RecordedTurn, TurnHistory
from ccmux_server.agents.usage import ConversationUsage, MessageUsage

__all__ = ["Call", "Messages", "count_in", "field", "parts_in", "text_in", "usage_in"]

_MAX_TOKENS = 1 << 40
_MAX_JOINED_TURNS = 16


class Call(NamedTuple):
    """A tool call. It has no `id` if the agent writes it only once it has been allowed."""

    id: object
    tool: object
    arguments: object
    ended: bool = False


class Messages:
    def __init__(self, turns: TurnHistory) -> None:
        self.usage = ConversationUsage()
        self.context_tokens: int | None = None
        self.at = 0.0
        """The time of the message that is being read."""
        self.forked_at = 0.0
        """Earlier messages were copied from another conversation, which has counted their tokens."""
        self.model = ""
        """The latest that was named, for a request that names none."""
        self._history = turns
        self._turns: list[RecordedTurn] = []
        """The latest turn. A prompt that steers it adds another, with the same end."""
        self._prompt_keys: set[str] = set()
        self._calls_tools = False
        self._charged: dict[str, tuple[Usage, float]] = {}
        self._charged_keys: set[str] = set()

    def set_time(self, time: object) -> None:
        """From ISO 8601, or from Unix time in milliseconds."""
        if isinstance(time, str):
            self.at = unix_time(time) or self.at
        elif isinstance(time, int | float) and 0 < time < 1e14:
            self.at = time / 1000

    def prompt(self, key: str, text: str) -> None:
        if key in self._prompt_keys or not text.strip():
            return
        self._prompt_keys.add(key)
        if not (self._is_open and self._calls_tools):
            for turn in self._turns:
                turn.provisional = False
                if turn.outcome is None:  # Some agents write nothing when they are stopped.
                    turn.end("interrupted", self.at)
            self._turns = []
            self._history.calls.end_turn()
        self._history.log("prompt", text.strip(), self.at, key)
        self._turns = [*self._turns[-_MAX_JOINED_TURNS:], self._history.begin(text, self.at, "transcript")]
        self._turns[-1].provisional, self._calls_tools = True, False

    def reply(self, key: str, text: str, calls: Iterable[Call] = (), *, whole: bool = True) -> None:
        """A reply may come again under its `key`, with more in it."""
        self._history.log("answer", text, self.at, key)
        calls = list(calls)
        for number, call in enumerate(calls):
            self._history.log_tool_call(text_in(call.tool), call.arguments, self.at, f"{key}/{number}")
        self.note_calls(calls)
        if self._turns and self.at < self._turns[0].at:
            return
        self._calls_tools = bool(calls)
        self.reopen()
        for turn in self._turns:
            turn.answer = text.strip()
        if whole and not calls:
            self.finish()

    def note_calls(self, calls: Iterable[Call], subagent: str = "") -> None:
        for call in calls:
            if call.ended:
                self.result(call.id)
            else:
                self._history.calls.add(call.id, call.tool, call.arguments, self.at, subagent)

    def result(self, id: object) -> None:
        self._history.calls.end(id)

    def reopen(self) -> None:
        for turn in self._turns:
            turn.reopen()

    def finish(self) -> None:
        for turn in self._turns:
            turn.end("done", self.at)

    def fail(self, error: object) -> None:
        """An error after the end of a turn is not that turn's, but a slash command's or a background request's."""
        if self._is_open or (self._turns and self._turns[-1].outcome == "error"):
            self._history.log("error", text_in(error), self.at, str(self._turns[-1].at))
            for turn in self._turns:
                turn.end("error", self.at, text_in(error))

    def interrupt(self) -> None:
        if self._is_open or (self._turns and self._turns[-1].outcome == "error"):
            self._history.log("interrupted", INTERRUPTED, self.at, str(self._turns[-1].at))
            for turn in self._turns:
                turn.end("interrupted", self.at)

    def spend(self, key: str, model: object, usage: Usage, *, cost: object = None, in_context: bool = True) -> None:
        """`cost` is the agent's own figure. `in_context` is false for a subagent's request, a summary and the like."""
        if in_context and usage.total:
            self.context_tokens = usage.total - usage.output_tokens
        name = self.model = text_in(model) or self.model or "unknown"
        if self.at < self.forked_at:
            return
        self.usage.add(key, MessageUsage(name, usage))
        # Agents charge nothing for a model whose price they do not know.
        if isinstance(cost, int | float) and 0 < cost < _MAX_TOKENS and key not in self._charged_keys:
            self._charged_keys.add(key)
            counted, charged = self._charged.get(name, (Usage(), 0.0))
            self._charged = self._charged | {name: (counted + usage, charged + cost)}
            self.usage.take_own_totals(self._charged, new_period=False)

    def forget_tokens(self) -> None:
        """For a fork that is marked only after what it has copied."""
        self.usage, self._charged = ConversationUsage(), {}

    @property
    def _is_open(self) -> bool:
        return bool(self._turns) and self._turns[-1].outcome is None


def count_in(counts: object, formula: str) -> int:
    """A sum of fields, such as `output +thoughts` or `prompt -cached`."""
    terms = ((-1 if term[0] == "-" else 1, field(counts, term.lstrip("+-"))) for term in formula.split())
    return max(0, sum(sign * count for sign, count in terms if type(count) is int and 0 <= count <= _MAX_TOKENS))


def usage_in(counts: object, *, input: str, output: str, cache_read: str, cache_write: str = "") -> Usage:
    """Each argument is as for `count_in`. The input is without what was read from the cache or written to it."""
    return Usage(*(count_in(counts, formula) for formula in (input, output, cache_write, cache_read)))
