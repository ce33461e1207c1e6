"""Reading the frames that a shape is tracked on, with the shot's other wires masked."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

from unwire.errors import InputError
from unwire.imaging.masks import grow_mask, merge_masks
from unwire.imaging.window import Geometry, Patch
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.plates.plate import Plate
from unwire.render.wire_masks import WireMasks
from unwire.shot import Shot

_WIRE_MARGIN = 2  # pixels


class TrackingFrame(NamedTuple):
    image: MaskedFrame
    geometry: Geometry


class FrameReader:
    """`shot` has one view. Its wires move on their own, so they are masked, unless their name is `tracked_wire`."""

    def __init__(self, shot: Shot, plate: Plate, tracked_wire: str | None) -> None:
        self._plate = plate
        wires = (wire for wire in shot.wires if wire.name != tracked_wire and wire.enabled)
        # An attached shape moves with the actor, and helps to track it.
        bare_wires = (replace(wire, holdout=None, attachments=()) for wire in wires)
        self._wires = [WireMasks(replace(shot, wires=(wire,), overrides=())) for wire in bare_wires]

    def read_frame(self, frame: int) -> TrackingFrame:
        image = self._plate.read(frame)
        masks: list[Patch] = []
        for wires in self._wires:
            # A wire that is not tracked yet has no mask.
            with contextlib.suppress(InputError):
                masks += [mask for mask, _ in wires.draw_groups(frame, image.geometry)]
        mask = merge_masks(masks)
        mask = mask and grow_mask(mask, _WIRE_MARGIN, image.geometry.data)
        return TrackingFrame(MaskedFrame(lambda: image.colour, self._plate.encoding, mask), image.geometry)
