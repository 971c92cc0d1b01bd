"""What each of an agent's turns changed, and undoing it."""
