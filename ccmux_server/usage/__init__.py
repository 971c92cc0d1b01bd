"""Totals of tokens and cost, by session, project and model."""
