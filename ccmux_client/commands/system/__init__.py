"""Commands that run or set up ccmux itself."""
