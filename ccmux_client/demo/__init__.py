"""A demo that needs no agent: recordings, played through a real server of their own."""
