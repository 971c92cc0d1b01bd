"""Queues prompts, and carries each through its turn, its check and its merge."""
