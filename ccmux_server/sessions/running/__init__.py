"""The parts that exist only while a session's program runs."""
