"""Decisions: what happens next to each gang, who goes first, and who makes room.

Everything here is a function of a snapshot and the time. It returns decisions and carries none out.
"""
