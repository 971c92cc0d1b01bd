"""What the user interfaces know about sessions, and the rules that they share. Nothing here draws."""
