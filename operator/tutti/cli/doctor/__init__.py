"""`tutti doctor`: checks of a cluster and of Tutti's installation in it, each finding with its fix.

The checks only read, or write as a dry run. Only `--matrix` creates anything.
"""
