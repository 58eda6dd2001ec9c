"""Measuring finished models. No Django."""
