"""What a detector is told, and what each source concludes from it."""
