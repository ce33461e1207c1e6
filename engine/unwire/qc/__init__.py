"""Quality control of a repaired sequence against its plate. See docs/qc.md."""
