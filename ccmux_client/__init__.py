"""The Python client of ccmux."""

from ccmux_client.client import Client

__all__ = ["Client"]
