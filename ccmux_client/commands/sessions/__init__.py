"""Commands that start, list, read and end sessions."""
