"""Values of a model file's `unwire/format` metadata."""

MODEL_FORMAT = "1"
SEE_THROUGH_FORMAT = "2"
"""A Raformer with the third input, `readable`."""
STRIP_FORMAT = "3"
"""A Raformer or refiner with a dynamic width, and the last input, `slope`."""
KNOWN_FORMATS = (MODEL_FORMAT, SEE_THROUGH_FORMAT, STRIP_FORMAT)
