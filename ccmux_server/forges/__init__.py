"""Talks to GitHub, GitLab and Gitea through the user's own `gh`, `glab` or `tea`. It stores no token."""
