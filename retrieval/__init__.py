"""Corpora, their indexes, and the generators that write candidates."""
