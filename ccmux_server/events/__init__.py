"""The event log, in memory and on disk."""
