"""Who may reach the page: its addresses, the paired devices, and the check of every request."""
