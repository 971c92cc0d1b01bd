"""Reads what the user's terminal sends: the prefix, keys by name, their bindings, and the mouse."""
