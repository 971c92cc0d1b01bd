"""What the user can do: to a session, to its work, and to a task."""
