"""Who sees a session's screen, and how."""
