"""Reads opencode's SQLite database."""

from ccmux_server.agents.common.transcripts.database import DatabaseProfile


class OpencodeProfile(DatabaseProfile):
    pass
