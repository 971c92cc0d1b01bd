"""What the server does with git: worktrees, changes and merges."""
