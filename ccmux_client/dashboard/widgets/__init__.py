"""Parts of a screen that know nothing of the dashboard's state."""
