"""Training MumPy, the detector of repairs. See docs/detector.md."""
