"""Reads a whole conversation from an agent's transcript, for `ccmux log` and `search`.

A second profile reads the transcript from its start, with the code that follows turns, and this time every entry is
kept. So a session holds no conversation in memory unless someone asks for it, and one that has ended can be read too.
"""

from collections import OrderedDict

import trio

from ccmux.config.prices import Prices
from ccmux.rules.launch import LaunchRules
from ccmux.wire.history import LogEntry
from ccmux_server.agents.conversation import profile_of
from ccmux_server.agents.entries import EntryList
from ccmux_server.agents.profile import Conversation
from ccmux_server.agents.spent import Spent, with_conversation
from ccmux_server.agents.turns import TurnHistory
from ccmux_server.agents.usage import ConversationUsage

_MAX_KEPT_READERS = 4


class LogReader:
    def __init__(self, conversation: Conversation) -> None:
        self.entries = EntryList()
        self._conversation = conversation
        kind = profile_of(conversation.agent, LaunchRules())
        self._profile = kind(conversation.agent, LaunchRules(), TurnHistory(self.entries))

    def read_more(self) -> bool:
        """Reads a part of what is new, and says whether more is left."""
        self._profile.reopen(self._conversation)
        self._profile.poll()
        return self._profile.behind


def spent_so_far(conversation: Conversation, rules: LaunchRules, prices: Prices) -> Spent:
    """Reads all of a conversation that no process has open, with its subagents, so call it in a thread."""
    profile = profile_of(conversation.agent, rules)(conversation.agent, rules, TurnHistory())
    profile.reopen(conversation)
    profile.poll()
    while profile.behind:
        profile.poll()
    return with_conversation({}, conversation.session_id or "", profile.usage or ConversationUsage(), prices)


class ConversationLogs:
    """Keeps the latest readers, so that a page which follows a conversation does not read it all again each time."""

    def __init__(self) -> None:
        self._readers: OrderedDict[tuple[str | None, ...], LogReader] = OrderedDict()
        self._threads = trio.CapacityLimiter(2)

    async def read(self, conversation: Conversation, *, keep: bool = True) -> tuple[tuple[LogEntry, ...], bool]:
        """The entries, and whether they are all."""
        entries = await self._read_to_end(conversation, keep=keep)
        return entries.all(), entries.complete

    async def first_edit(self, conversation: Conversation) -> str | None:
        """The first call with which the agent has tried to edit a file."""
        return (await self._read_to_end(conversation, keep=False)).first_edit

    async def _read_to_end(self, conversation: Conversation, *, keep: bool) -> EntryList:
        key = conversation.agent, conversation.session_id, conversation.transcript
        keep |= key in self._readers
        # It is taken out while in use, so a thread that a cancelled request has left running shares it with nobody.
        reader = self._readers.pop(key, None) or LogReader(conversation)
        while await trio.to_thread.run_sync(reader.read_more, abandon_on_cancel=True, limiter=self._threads):
            pass
        if keep:
            self._readers[key] = reader
            if len(self._readers) > _MAX_KEPT_READERS:
                self._readers.popitem(last=False)
        return reader.entries
