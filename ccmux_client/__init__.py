"""The Python client of ccmux."""
