"""Finds the conversations that agents have stored, by their `launch.stored` rules, and who has one open."""
