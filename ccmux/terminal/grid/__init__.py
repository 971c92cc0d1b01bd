"""The cells of a screen, and the two engines that keep them."""
