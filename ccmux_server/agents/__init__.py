"""The link to the agents' own command lines, hooks and files."""
