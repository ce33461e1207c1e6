"""Comparing a see-through fill with the plate under the hole."""

import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Mask
from unwire.inpainting.masked_frame import MaskedImage

_MAX_RELATIVE_CHANGE = 0.015
"""Of the local scene-linear level: about one 8-bit code at mid grey."""
_TEXTURE_MASKING = 0.15
"""A change of this fraction of the local texture's amplitude is tolerated too."""
_FRINGE_RADIUS = 5
"""A wire's fringe is fainter than the limits, so nothing this close to a visible change is kept."""
_MAX_WIRE_LEAK = 0.15
"""The fraction of a wire's contrast up to which a deviation of the fill is taken for a remnant of the wire."""


def find_recovered_pixels(fill: Floats, clamped: Floats, plate: MaskedImage) -> Mask:
    """Return where `fill` leaves the range of the surrounding pixels because of detail that only `plate` shows."""
    deviation, plate_deviation = (sum_channels(np.abs(image - clamped)) for image in (fill, plate.linear_rgb))
    return ~plate.invalid_mask & (deviation > _MAX_WIRE_LEAK * plate_deviation)


def find_unchanged_pixels(fill: Floats, plate: MaskedImage) -> Mask:
    """Return the valid pixels of `plate` around which `fill` [rows, columns, 3] does not differ from it visibly."""
    is_readable = ~plate.invalid_mask
    change = sum_channels(np.abs(blur_image((fill - plate.linear_rgb) * is_readable[..., None], 1)))
    brightness = sum_channels(np.abs(fill))
    level = blur_image(brightness, 2.5)
    limit = _MAX_RELATIVE_CHANGE * level + _TEXTURE_MASKING * blur_image(np.abs(brightness - level), 2.5)
    return is_readable & ~dilate_mask(change > limit, _FRINGE_RADIUS)
