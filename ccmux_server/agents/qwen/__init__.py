"""Reads Qwen Code's files."""
