"""Commands for a session's changes and worktrees."""
