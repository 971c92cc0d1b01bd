"""The messages on the socket and their framing; `protocol/README.md` is the specification."""
