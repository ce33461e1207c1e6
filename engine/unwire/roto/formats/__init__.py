"""Parsers for other programs' roto files. Each returns a list of `scene.Item`."""
