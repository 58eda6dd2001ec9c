"""Faults, against real processes and servers of its own: python -m benchmarks.survive"""
