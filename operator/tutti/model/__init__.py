"""Frozen values and the API types.

Raw Kubernetes JSON becomes a small typed value here, once. Nothing in this package does I/O or reads
the clock, and it imports no other part of Tutti.
"""
