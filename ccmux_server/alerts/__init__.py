"""Tells the user when an agent needs them."""
