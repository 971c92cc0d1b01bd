"""The small process that holds every PTY, so that sessions outlive the server. It uses no trio or msgspec."""
