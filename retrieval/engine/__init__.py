"""Building and searching an index. No Django."""
