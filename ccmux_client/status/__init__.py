"""Behind `ccmux status`."""
