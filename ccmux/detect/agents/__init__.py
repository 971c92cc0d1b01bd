"""Follows a known agent by the regional rules of its pattern file."""
