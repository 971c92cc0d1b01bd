"""Shows a session on the user's own terminal."""
