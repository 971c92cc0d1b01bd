"""`ccmux status`."""
