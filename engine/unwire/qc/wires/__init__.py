"""Checks that look at the wires: what is left of them, and what changed where there was none. See docs/qc.md."""
