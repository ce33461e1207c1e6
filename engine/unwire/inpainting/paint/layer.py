"""A clean plate over the frame that it was painted on."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from unwire.imaging.flow.image import FlowImage, compute_knee, create_flow_image, measure_mismatch
from unwire.imaging.masks import crop_mask, dilate_mask, max_pool_mask
from unwire.imaging.window import Patch, Window
from unwire.inpainting.masked_frame import MaskedFrame, MaskedImage

_MAX_COMPARED_SIZE = 512  # pixels, after downsampling
_MARGIN = 32
_MAX_MISMATCH = 0.5


class RegionReader(Protocol):
    def extract_region(self, window: Window) -> MaskedImage: ...


def read_flow_image(image: RegionReader, window: Window, knee: float, scale: int) -> FlowImage:
    return create_flow_image(*image.extract_region(window), knee, scale)


@dataclass(frozen=True)
class PaintLayer:
    """`painted_mask` is the part of the source frame's holes that `clean_plate` repairs."""

    clean_plate: MaskedFrame
    source_frame: MaskedFrame
    painted_mask: Patch
    knee: float

    def extract_region(self, window: Window) -> MaskedImage:
        """Return the clean plate. The source frame supplies the surroundings of a patch, by which it is aligned."""
        linear_rgb, invalid_mask = self.clean_plate.extract_region(window)
        if invalid_mask.any():
            plate = self.source_frame.extract_region(window)
            np.copyto(linear_rgb, plate.linear_rgb, where=invalid_mask[..., None])
            invalid_mask &= plate.invalid_mask
        return MaskedImage(linear_rgb, invalid_mask)


def create_paint_layer(clean_plate: MaskedFrame, source_frame: MaskedFrame, hole: Patch) -> PaintLayer | None:
    """Return None if `clean_plate` repairs no part of `hole`, which is that of `source_frame`.

    Also return None if it is not in register with `source_frame`, since its paint is then somewhere else.
    """
    painted_mask = crop_mask(Patch(hole.pixels & ~clean_plate.get_invalid_mask(hole.window), hole.x, hole.y))
    if painted_mask is None:
        return None
    scale = math.ceil(max(painted_mask.window.width, painted_mask.window.height) / _MAX_COMPARED_SIZE)
    window = painted_mask.window.add_margin(_MARGIN * scale).align_to_grid(scale)
    linear_rgb, invalid_mask = clean_plate.extract_region(window)
    layer = PaintLayer(clean_plate, source_frame, painted_mask, compute_knee(linear_rgb, ~invalid_mask))
    images = (read_flow_image(image, window, layer.knee, scale) for image in (layer, source_frame))
    surroundings = dilate_mask(max_pool_mask(painted_mask.extract_window(window), scale), _MARGIN)
    return layer if measure_mismatch(next(images), next(images), surroundings) < _MAX_MISMATCH else None
