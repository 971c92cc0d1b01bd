"""Requests about worktrees, changes and merges."""

from ccmux_server.api.handlers.git import worktrees  # noqa: F401
