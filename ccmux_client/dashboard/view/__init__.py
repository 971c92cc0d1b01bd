"""The dashboard's state, and how it is drawn."""
