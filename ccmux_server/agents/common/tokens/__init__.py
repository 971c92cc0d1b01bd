"""Counts a conversation's tokens, and prices them."""
