"""Reads Mistral Vibe's files."""
