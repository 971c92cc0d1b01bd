"""Starts and resumes agents by their rule files, and reads their own files through a profile in `NAME/`."""
