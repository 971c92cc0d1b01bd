"""Reviews: the trees that were shown, the files that were read, and comments that follow their lines."""
