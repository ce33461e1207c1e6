"""Carrying an artist's paint from its source frame to other frames, along dense motion. See docs/paint.md."""
