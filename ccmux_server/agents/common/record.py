"""What is stored about a session's conversation, so that it can be found again and resumed."""

import re

from msgspec import Struct

CONFIG_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "gemini": "GEMINI_CLI_HOME"}
SESSION_ID = re.compile(r"\w[\w-]{0,127}", re.ASCII)
"""An id becomes part of a path and of a command line."""


class Conversation(Struct, frozen=True):
    """Its strings are in wire form (`ccmux.base.text.to_wire`), so that any encoder takes them."""

    agent: str
    session_id: str | None = None
    transcript: str | None = None
    config_dir: str | None = None
    """The agent's config folder, if its environment named one. No other value from the environment is kept."""
    argv: tuple[str, ...] = ()
    cwd: str | None = None
    """Where the agent ran, which is where it must be resumed."""
    pid: int | None = None
    model: str | None = None
