"""Runs git: worktrees, diffs and merges."""
