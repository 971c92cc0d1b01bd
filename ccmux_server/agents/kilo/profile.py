"""Reads Kilo Code's SQLite database."""

from ccmux_server.agents.common.transcripts.database import DatabaseProfile


class KiloProfile(DatabaseProfile):
    pass
