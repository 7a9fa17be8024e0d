"""Tutti admits distributed GPU jobs whole, or not at all."""

__version__ = "0.1.0"
