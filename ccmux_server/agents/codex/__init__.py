"""Reads Codex's rollout files."""
