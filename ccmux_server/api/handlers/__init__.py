"""One handler for each message that a client can send."""
