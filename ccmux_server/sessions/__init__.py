"""A session's life: start, run, end, resume and store."""
