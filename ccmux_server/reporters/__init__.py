"""The parts that follow the event log, and tell the world outside the socket about it."""

from ccmux_server.reporters.wiring import Reporters

__all__ = ["Reporters"]
