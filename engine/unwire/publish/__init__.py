"""Publish a result that has passed QC as an immutable version. See docs/publish.md."""
