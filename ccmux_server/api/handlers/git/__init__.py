"""Requests about worktrees, changes and merges."""

from ccmux_server.api.handlers.git import turns, worktrees  # noqa: F401
