"""Makes the bytes that show a screen on another terminal."""
