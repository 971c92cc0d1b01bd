"""Connections to a server, on this machine or over ssh, and the subscription that outlasts them."""
