"""Blending the plate back into repaired rows, under the restore matte."""

import numpy as np

from unwire.imaging.window import Patch
from unwire.plates.colour import Encoding
from unwire.plates.samples import from_float, to_float


def restore_plate(rows: Patch, plate: Patch, matte: Patch, encoding: Encoding | None, bits: int) -> None:
    """Blend `plate` into `rows` in linear light. Where `matte` is 1, the plate's samples are copied bit for bit.

    `encoding` is None for alpha.
    """
    window = matte.window.intersect_with(rows.window)
    if window.is_empty:
        return
    repaired = rows.pixels[window.get_slices_in(rows.window)]
    original, opacity = plate.extract_window(window), matte.extract_window(window)
    is_blended = (opacity > 0) & (opacity < 1) & (repaired != original).any(axis=2)
    # A non-finite plate value has no blend, and an unrepaired one must keep its bits.
    is_blended[is_blended] = np.isfinite(original[is_blended]).all(axis=1)
    if is_blended.any():
        decode = encoding.to_linear if encoding else to_float
        start, end = decode(repaired[is_blended]), decode(original[is_blended])
        values = start + opacity[is_blended, None] * (end - start)
        encoded = encoding.from_linear(values, repaired.shape[2]) if encoding else values
        repaired[is_blended] = from_float(np.nan_to_num(encoded), repaired.dtype, bits)
    repaired[opacity == 1] = original[opacity == 1]
