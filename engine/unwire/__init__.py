"""Stunt-wire removal for film plates.

Hosts import this package with their own Python, so it loads nothing by itself. See docs/python.md.
"""

__version__ = "0.3.0"
