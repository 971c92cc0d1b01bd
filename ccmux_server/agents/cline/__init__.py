"""Reads Cline's files."""
