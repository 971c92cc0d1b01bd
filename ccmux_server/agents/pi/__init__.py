"""Reads Pi's files."""
