"""Messages about worktrees, changes and merges."""
