"""Per-shot training of a segmentation network from a few example mattes. See docs/segment.md."""
