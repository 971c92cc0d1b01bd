"""The sources of a state: the program's own reports, hooks, screen rules and guesses."""
