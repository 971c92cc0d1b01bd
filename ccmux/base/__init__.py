"""What every other folder builds on: limits, paths, private files, safe text and the message base class."""
