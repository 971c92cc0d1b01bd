"""The files that ccmux stores or shares with other programs, and git's own."""
