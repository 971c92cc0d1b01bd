"""`ccmux doctor` and its checks."""
