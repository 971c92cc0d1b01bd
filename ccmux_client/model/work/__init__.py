"""Tasks, and what becomes of a session's work after its turn."""
