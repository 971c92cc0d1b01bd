"""Reads Claude Code's hooks and transcripts."""
