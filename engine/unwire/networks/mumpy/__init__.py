"""MumPy, the Multilateral Temporal-view Pyramid Transformer, which finds repaired pixels. See docs/detector.md."""
