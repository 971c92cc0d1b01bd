"""One status for each project, in `status.json` and as events."""
