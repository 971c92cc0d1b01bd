"""The ccmux server. It has no public Python names."""
