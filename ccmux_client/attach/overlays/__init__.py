"""What covers the panes for a while, and takes the keys meanwhile."""
