"""Mouse and tablet tools for the viewer."""
