"""The requests and replies, by topic. A message's docstring is its description in the schema."""
