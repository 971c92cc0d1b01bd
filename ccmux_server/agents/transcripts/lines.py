"""Follows a transcript that has one JSON object on each line. An agent's profile only says what each line means."""

import glob
import re
from abc import abstractmethod
from typing import Any

import msgspec

from ccmux.base import limits
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.by_rules import FilesProfile
from ccmux_server.agents.files import READ_BUDGET_BYTES, Tail, decode
from ccmux_server.agents.stored_files import StoredFile
from ccmux_server.agents.transcripts.messages import Messages
from ccmux_server.agents.transcripts.rewritten import RewrittenFile
from ccmux_server.agents.turns import TurnHistory

_LINE = msgspec.json.Decoder(dict[str, Any])
_COMMAND = re.compile(r"/[\w:-]+(\s|$)")


class JsonLinesProfile(FilesProfile):
    keeps_transcript = True
    time_field = "timestamp"

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self.messages = Messages(turns)
        self._tails: dict[str, Tail | RewrittenFile] = {}
        self._lines_seen = self._lines_decoded = 0

    @abstractmethod
    def read_line(self, line: dict[str, Any], key: str) -> None:
        """Tells `messages` what the line holds. `key` is the line's `id`, or else its number."""

    def read_side_line(self, line: dict[str, Any], key: str) -> None:
        """Likewise, for a line of one of the `side_files`. Only its tokens and its tool calls count."""

    def side_files(self, transcript: str) -> str | None:
        """A glob for the conversation's other files, such as those of its subagents."""
        return None

    def follow(self, path: str) -> Tail | RewrittenFile:
        return Tail(path)

    @classmethod
    def first_prompt(cls, agent: str, transcript: StoredFile) -> str | None:
        profile = cls(agent, LaunchRules(), turns := TurnHistory())
        profile.transcript = transcript.path
        followed, limit = profile.follow(transcript.path), limits.CONVERSATION_START_BYTES
        lines = transcript.lines() if isinstance(followed, Tail) else followed.read(limit)[0]
        command = None
        for number, raw in enumerate(lines):
            if line := decode(_LINE, raw):
                profile.read_line(line, str(line.get("id") or line.get("uuid") or number))
            if turns.recorded and (prompt := turns.recorded[-1].prompt):
                if not _COMMAND.match(prompt):
                    return prompt
                command = command or prompt
        return command

    @property
    def follows_turns(self) -> bool:
        return not self.is_ambiguous and (self.session_id is None or self.usage is not None)

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            super().open(session_id, transcript)
            self.messages, self.usage = Messages(self.turns), None
            self._tails = {transcript: self.follow(transcript)} if transcript else {}
            self._lines_seen = self._lines_decoded = 0

    def poll(self) -> None:
        super().poll()
        if self.transcript is None:
            return
        if not self.turns.entries and (pattern := self.side_files(self.transcript)):
            self._tails |= {path: self.follow(path) for path in glob.glob(pattern) if path not in self._tails}
        budget = READ_BUDGET_BYTES
        for path, tail in self._tails.items():
            lines, budget = tail.read(budget)
            for raw in lines:
                self._lines_seen += 1
                if line := decode(_LINE, raw):
                    self._lines_decoded += 1
                    self.messages.set_time(line.get(self.time_field))
                    read = self.read_line if path == self.transcript else self.read_side_line
                    read(line, str(line.get("id") or line.get("uuid") or self._lines_seen))
        self.behind = any(tail.behind for tail in self._tails.values())
        # Another version of the agent may have another format.
        self.usage = self.messages.usage if self._lines_decoded or not self._lines_seen else None
        self.context_tokens = self.messages.context_tokens
