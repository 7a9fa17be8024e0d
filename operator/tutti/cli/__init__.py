"""Commands and their rendering.

A command imports what it needs when it runs, so that `--help` stays fast.
"""
