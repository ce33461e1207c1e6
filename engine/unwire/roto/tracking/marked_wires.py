"""Tests whether a line is already marked in a shot, by a spline, a shape, paint or a matte."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unwire.imaging.window import Patch, Window
from unwire.plates.matte import Matte
from unwire.plates.plate import Plate
from unwire.roto.raster import draw, list_lost_frames
from unwire.roto.tracking.centreline import Values
from unwire.shot import MatteSequence, Wire

# A point is marked if a mark is within this many pixels of it.
_TOLERANCE = 2


class MarkedWires:
    """Disabled wires count too, so that disabling a proposal rejects it for good."""

    def __init__(self, wires: Sequence[Wire], plate: Plate, view: str | None) -> None:
        self._plate = plate
        self._drawn = [replace(wire, enabled=True) for wire in wires if not isinstance(wire.source, MatteSequence)]
        self._mattes = [
            (wire, Matte(source.pattern, channel=source.channel, offset=source.offset, view=source.view or view))
            for wire in wires
            if isinstance(source := wire.source, MatteSequence)
        ]

    def measure_coverage(self, frame: int, lines: Sequence[Values]) -> list[float]:
        """Return the marked fraction of each of `lines`, which are points [n, 2] in display pixels."""
        geometry = self._plate.read_geometry(frame)
        patches = [draw(wire, frame, geometry, 0) for wire in self._drawn if not list_lost_frames(wire, [frame])]
        patches += [
            matte.read_frame(frame, geometry)
            for wire, matte in self._mattes
            if frame in wire.lifetime and matte.has_frame(frame)
        ]
        coverages = []
        for points in lines:
            pixels = np.floor(points).astype(int) + np.array([geometry.display.x, geometry.display.y])
            is_marked = [any(_is_marked(patch, x, y) for patch in patches if patch) for x, y in pixels.tolist()]
            coverages.append(sum(is_marked) / max(len(is_marked), 1))
        return coverages


def _is_marked(patch: Patch, x: int, y: int) -> bool:
    return bool(patch.extract_window(Window(x, y, 1, 1).add_margin(_TOLERANCE)).any())
