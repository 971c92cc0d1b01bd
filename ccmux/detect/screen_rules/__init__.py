"""Applies an agent's rule file to one frame."""
