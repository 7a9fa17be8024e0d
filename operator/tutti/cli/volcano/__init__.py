"""The conversion of Volcano's manifests, for `tutti convert`.

It does no I/O. Each converter takes a `Source`, and tells it of everything that it does not carry over.
"""
