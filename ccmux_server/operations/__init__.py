"""What the server can do, as plain functions that take who is asking."""
