"""The tabs beside or below the viewer."""
