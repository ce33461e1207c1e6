"""Array helpers that do not depend on a file format: windows, masks, filters, resampling and statistics."""
