"""What a profile needs to copy a conversation, so that its agent goes on with the copy in another folder.

The agents' own commands for this would not do. They read the original only when the agent starts, which is after the
set-up. Claude Code's `--fork-session` stores nothing before the first prompt, so `resume` would lose the conversation.
Codex's `fork` stores a reference to the original's file, which a sandbox cannot see.
"""

import json
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ccmux.base import limits
from ccmux_server.sandbox.tools import is_within
from ccmux_server.system import beneath

Line = dict[str, Any]
_MAX_TRANSCRIPT_BYTES = 256 * limits.MIB


class ConversationMove(NamedTuple):
    """From the checkout `old_top` to the folder `cwd` of the checkout `new_top`. The agent is told the `notice`."""

    old_top: str
    new_top: str
    cwd: str
    notice: str
    env: Mapping[str, str]
    """What the new agent will run with."""

    def moved(self, value: Any) -> Any:
        """The JSON value, with each path in the old checkout turned into the same path in the new one."""
        if isinstance(value, dict):
            return {key: self.moved(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.moved(each) for each in value]
        if isinstance(value, str) and is_within(value, self.old_top):
            return self.new_top + value.removeprefix(self.old_top)
        return value


class ConversationCopy(NamedTuple):
    """`path` is where the agent looks for the transcript, relative to its config folder."""

    session_id: str
    path: str
    data: bytes


def read_transcript(path: str, private_home: str | None, whole: bool) -> bytes | None:
    """None if it is gone. Empty if it is too large, or not wanted `whole`.

    An agent in a sandbox may name any file as its transcript, so only one in its `private_home` is believed.
    """
    root, name = (
        (private_home, os.path.relpath(path, private_home)) if private_home else os.path.split(os.path.realpath(path))
    )
    try:
        if (found := beneath.status(root, name)) is None or stat.S_ISLNK(found.st_mode):
            return None
        return beneath.read(root, name, found.st_size) if whole and found.st_size <= _MAX_TRANSCRIPT_BYTES else b""
    except OSError:
        return None


def lines_of(transcript: bytes) -> Iterator[Line]:
    """Passes over a line that is damaged, or that the agent is still writing."""
    for raw in transcript.split(b"\n"):
        try:
            line = json.loads(raw)
        except (ValueError, RecursionError):
            continue
        if isinstance(line, dict):
            yield line


def encoded(lines: Iterable[Line]) -> bytes:
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
