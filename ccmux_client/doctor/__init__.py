"""Behind `ccmux doctor`."""
