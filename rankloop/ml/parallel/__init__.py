"""A run in several processes, on one host or more: how they start, meet, exchange and end."""
