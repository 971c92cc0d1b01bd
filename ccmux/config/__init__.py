"""Reads the YAML and JSON files that users write: the settings, and the prices."""
