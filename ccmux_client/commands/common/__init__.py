"""The arguments and the output that all commands share."""
