"""What the profiles of all agents share."""
