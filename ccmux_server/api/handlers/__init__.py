"""One handler for each message that a client can send. Importing this package registers them all."""

from ccmux_server.api.handlers import driving, events, git, reports, server, sessions, tasks, views  # noqa: F401
