"""The state of many shots: their frames, QC and published versions. See docs/status.md."""
