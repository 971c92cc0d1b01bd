"""The socket, its connections, and a thin handler for each request."""
