"""Tasks: the requests about them, and what the server does for one."""
