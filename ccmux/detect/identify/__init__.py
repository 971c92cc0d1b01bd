"""Decides which agent or tool a session runs."""
