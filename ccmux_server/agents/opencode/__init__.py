"""Reads opencode's files."""
