"""Picture that a repair has changed although the plate shows no wire there."""

from collections.abc import Iterator

import cv2
import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.window import Mask, Patch
from unwire.qc.findings import Finding
from unwire.qc.wires.marked_wire import MarkedWire
from unwire.qc.wires.polylines import get_bounds, project_points

_MIN_TONES, _MIN_RELATIVE_CHANGE = 8.0, 0.06
_WARN_AREA, _BLOCK_AREA = 40, 80  # pixels
_MAX_PROBABILITY = 0.25
_JOIN_DISTANCE = 15


def find_damage(wire: MarkedWire, others: list[MarkedWire], objects: Patch | None) -> Iterator[Finding]:
    """Yield the worst damage along `wire`. `objects` masks what is marked for removal and is not shaped like a wire.

    Damage where the matte holds no wire at all can block. Damage beside a wire is the cost of a wide hole, and warns.
    """
    change = np.sqrt(sum_channels(blur_image(wire.difference, 1) ** 2) / 3)
    excess = change / (_MIN_TONES + _MIN_RELATIVE_CHANGE * sum_channels(wire.plate) / 3)
    is_wire = (wire.footprint & ~wire.is_absent[:, None]) | (wire.probabilities > _MAX_PROBABILITY)
    is_damaged = (
        (excess > 1) & ~_dilate_by_square(is_wire, 7) & ~wire.strip.sample_mask(objects) & wire.is_marked[:, None]
    )
    for other in others if is_damaged.any() else ():
        offsets, rows = project_points(wire.strip.positions[is_damaged], other.strip.points)
        is_damaged[is_damaged] = (np.abs(offsets) > other.matte_radius + 3) | other.is_absent[rows]
    # A remainder that is under 3 px wide is the fringe of the wire.
    is_damaged = cv2.morphologyEx(is_damaged.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)
    if not is_damaged.any():
        return
    labels = cv2.connectedComponents(_dilate_by_square(is_damaged, _JOIN_DISTANCE).view(np.uint8))[1]
    areas = np.bincount(labels[is_damaged].astype(np.intp), np.minimum(excess, 2)[is_damaged])
    region = is_damaged & (labels == areas.argmax())
    if (area := float(areas.max())) >= _WARN_AREA:
        row, column = np.unravel_index((excess * region).argmax(), region.shape)
        focus = wire.strip.positions[row, column]
        is_blocking = np.minimum(excess, 2)[region & wire.is_absent[:, None]].sum() >= _BLOCK_AREA
        location = "where the plate has no wire" if wire.is_absent[row] else "beside the wire"
        yield Finding(
            "damage",
            "block" if is_blocking else "warn",
            f"The repair has changed the picture {location}, by up to {change[row, column]:.0f} code values.",
            get_bounds(wire.strip.positions[region], 1),
            round(area / _WARN_AREA, 2),
            (int(focus.real), int(focus.imag)),
            cause="repainted",
        )


def _dilate_by_square(mask: Mask, size: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((size, size), np.uint8)).view(bool)
