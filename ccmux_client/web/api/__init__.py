"""The routes under `/api`, and the stream that keeps a page current."""
