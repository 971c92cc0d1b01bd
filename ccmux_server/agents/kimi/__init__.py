"""Reads Kimi Code's files."""
