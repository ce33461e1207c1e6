"""Tracking closed shapes and holdouts through a shot. See docs/paint.md."""
