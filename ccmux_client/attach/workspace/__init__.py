"""What is shown where: the layout, its panes, and the sessions that they could show. Nothing here draws."""
