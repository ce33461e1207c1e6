"""Unwire in Nuke. See docs/nuke.md."""
