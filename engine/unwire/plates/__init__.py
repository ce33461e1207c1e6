"""Image sequences: names, headers, pixels, mattes and colour."""
