"""What the readers of all agents' files share."""
