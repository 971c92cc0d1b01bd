"""Reads Kilo Code's files."""
