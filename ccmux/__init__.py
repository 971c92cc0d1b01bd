"""What the ccmux server and its clients share. Nothing here opens a socket or starts a process."""

__version__ = "0.1.0"
