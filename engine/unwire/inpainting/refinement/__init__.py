"""Finding the wire under and beside an artist's matte, so that a repair replaces no more than it must."""
