"""Commands that prompt agents, and report their usage and how their state is detected."""
