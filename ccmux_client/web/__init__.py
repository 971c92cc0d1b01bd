"""The web page for a phone: `access/` says who may use it, `api/` is what it calls, and `page/` is its files."""
