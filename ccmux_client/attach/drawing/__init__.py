"""Turns a workspace into a picture. It is loaded only once there is more to show than one session."""
