"""A terminal with no IO: bytes in; a screen, answers to queries and repaints out."""
