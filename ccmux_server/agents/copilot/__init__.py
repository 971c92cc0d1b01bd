"""Reads GitHub Copilot CLI's files."""
