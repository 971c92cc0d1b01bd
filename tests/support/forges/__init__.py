"""Forges on loopback for the real `gh`, `glab` and `tea`. A test gets one from `hosted.hosted`."""
