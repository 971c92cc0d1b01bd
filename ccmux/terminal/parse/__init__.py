"""Finds, in a program's output, the sequences that ccmux acts on."""
