"""Estimating on which frames paint is applied, without running an inpainting engine."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from unwire.imaging.interpolation import interpolate_membrane
from unwire.imaging.window import Patch
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.repair import Repair
from unwire.render.frame_source import FrameSource, RenderCaches
from unwire.render.repair_inputs import RepairInputs
from unwire.render.shot_loader import open_plate
from unwire.render.views import select_view
from unwire.render.wire_masks import WireMasks
from unwire.shot import Shot


def estimate_paint_usage(
    shot: Shot, frames: Iterable[int], cache_mb: int = 1000
) -> Iterator[tuple[int, dict[Path, float]]]:
    """Yield each of `frames`, with the fraction from 0 to 1 of each clean plate's paint that fits there.

    A clean plate is omitted where its paint lies outside the holes. The paint is compared with a smooth fill, so a
    render applies less of it where donors give a good repair. For another view, pass the result of `select_view`.
    """
    shot = select_view(shot)
    plate = open_plate(shot)
    source = FrameSource(shot, plate, WireMasks(shot), RenderCaches(cache_mb))
    inputs = RepairInputs(source, plate.read_geometry(plate.frames[0]), lambda: None)
    for frame in frames:
        inputs.move_to(frame)
        if (clean_plates := inputs.get_clean_plates(frame)) and source.is_usable_reference(frame):
            for group, hole in source.get_masks(frame).holes.items():
                repair = _fill_smoothly(source.get_masked_frame(frame, group), hole)
                inputs.paint.apply_paint(repair, clean_plates, frame, group, set())
        yield frame, inputs.paint.pop_usage(frame)


def _fill_smoothly(masked_frame: MaskedFrame, hole: Patch) -> Repair:
    window = hole.window.add_margin(8)
    linear_rgb, invalid_mask = masked_frame.extract_region(window)
    fill = interpolate_membrane(linear_rgb, (~invalid_mask).astype(linear_rgb.dtype))[hole.extract_window(window)]
    accumulator = FillAccumulator(hole).create_filled(fill)
    return Repair(hole, accumulator.y, accumulator.x, fill, [], accumulator)
