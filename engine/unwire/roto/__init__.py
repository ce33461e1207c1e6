"""Wire rasterisation, roto import and export, and wire tracking."""
