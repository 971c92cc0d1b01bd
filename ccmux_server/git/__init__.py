"""Runs git: worktrees and diffs."""
