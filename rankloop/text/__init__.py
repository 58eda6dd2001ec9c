"""File readers and Markdown rendering."""
