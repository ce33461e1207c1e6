"""The repair of one frame of one view, in memory. Renders and previews both call `repair_frame`."""

import contextlib
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from unwire.errors import InputError
from unwire.imaging.window import Patch, Window
from unwire.inpainting.clean_plate import AlignedCleanPlate
from unwire.inpainting.dobi import DobiInpainter
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.raformer.inpainter import RaformerInpainter
from unwire.inpainting.repair import Repair, composite_repair, inpaint_hole, paste_clean_plate, regrain_repair
from unwire.inpainting.types import CachedCall, Inpainter, MapFunction
from unwire.plates.plate import PlateImage
from unwire.plates.write import Replacement
from unwire.render.alpha import repair_alpha
from unwire.render.detail_gains import add_detail
from unwire.render.expected_error import PixelErrors, estimate_errors
from unwire.render.fill_layers import FillLayer, FillMethod, merge_layers, plan_layers, select_engine_pixels
from unwire.render.frame_masks import FrameMasks
from unwire.render.frame_source import FrameSource
from unwire.render.override_regions import FILL_STAGE, merge_restore_mattes
from unwire.render.repair_inputs import RepairInputs
from unwire.render.restore import restore_plate
from unwire.shot import DOBI


@dataclass(frozen=True)
class RepairedFrame:
    """`image` is the unmodified plate. `dependency_frames` are the frames that affected the result.

    `replacements` are the full-width rows to write, if any: colour, then alpha if it contained a wire.
    """

    image: PlateImage
    repairs: list[Repair]
    replacements: list[Replacement]
    dependency_frames: set[int]
    non_finite_count: int
    errors: PixelErrors


def repair_frame(
    inputs: RepairInputs, frame: int, map_function: MapFunction = map, cached_call: CachedCall = operator.call
) -> RepairedFrame:
    """Read, mask, inpaint, regrain and composite `frame`. `map_function` runs tiles; `cached_call` may memoise them."""
    source = inputs.source
    dependency_frames = {frame}
    repairs: dict[int, Repair] = {}
    copy_only: dict[int, Patch | None] = {}
    non_finite_count = 0

    image = source.get_image(frame)
    masks = source.get_masks(frame)
    overrides = source.wires.overrides.draw_regions(frame, image.geometry, FILL_STAGE)
    masks = replace(masks, restore=merge_restore_mattes(overrides))

    def fill_layer(layer: FillLayer, group: int, masked_frame: MaskedFrame) -> Repair:
        def regrain_fill(fill: Repair, with_texture: bool) -> Repair:
            return regrain_repair(
                fill,
                masked_frame,
                frame,
                draft_mode=inputs.shot.settings.quality == "draft",
                with_texture=with_texture,
                map_function=map_function,
                cached_call=cached_call,
            )

        inpainter = _create_inpainter(inputs, frame, group, layer.method, dependency_frames, map_function)
        with _add_frame_to_errors(source, frame):
            fill = inpaint_hole(inpainter, layer.extent)
            clean_plates, is_dobi = inputs.get_clean_plates(frame), layer.method.engine == DOBI
            fill = inputs.paint.apply_paint(fill, clean_plates, frame, group, dependency_frames, is_dobi, map_function)
            return add_detail(fill, inputs.shot.settings.adds_grain(layer.method.engine), overrides, regrain_fill)

    for group in _sort_groups(source, frame, masks):
        masked_frame = source.get_masked_frame(frame, group)
        non_finite_count = max(non_finite_count, masked_frame.non_finite_count)
        hole = masks.holes[group]
        layers = plan_layers(hole, source.wires.engines[group], overrides)
        repair = merge_layers(hole, layers, [fill_layer(layer, group, masked_frame) for layer in layers])
        copy_only[group] = select_engine_pixels(hole, layers, DOBI)
        for clean in inputs.get_clean_plates(frame):
            if clean.frame == frame:
                repair = paste_clean_plate(repair, clean.get_masked_frame(group), masked_frame)
        repairs[group] = repair
    replacements = _composite_repairs(source, image, masks, repairs, copy_only) if repairs else []
    errors = estimate_errors(repairs, masks)
    return RepairedFrame(image, list(repairs.values()), replacements, dependency_frames, non_finite_count, errors)


def _sort_groups(source: FrameSource, frame: int, masks: FrameMasks) -> list[int]:
    """Return the groups that have a hole, in compositing order.

    DOBI is last, so that generated pixels never cover copied ones. Within an engine, wires with no holdout are in
    front, and so later. The digest breaks ties independently of the wires' order.
    """
    engines = source.wires.engines
    return sorted(
        masks.holes,
        key=lambda group: (engines[group] == DOBI, group not in masks.holdouts, source.get_digest(frame, group)),
    )


def _create_inpainter(
    inputs: RepairInputs,
    frame: int,
    group: int,
    method: FillMethod,
    dependency_frames: set[int],
    map_function: MapFunction,
) -> Inpainter:
    """The inpainter adds each frame that it examines to `dependency_frames`."""
    donors = inputs.paint.select_donors(inputs.get_clean_plates(frame), frame, group, dependency_frames)
    clean_plates = [clean.get_masked_frame(group) for clean in donors]
    masked_frame = inputs.source.get_masked_frame(frame, group)
    load_neighbour = inputs.source.create_neighbour_loader(frame, group, dependency_frames, method.excluded_references)
    preset = inputs.source.preset
    if method.engine == DOBI:
        return DobiInpainter(preset.max_references, masked_frame, load_neighbour, clean_plates, map_function)
    network = inputs.get_network()
    assert network
    aligned_plates = [AlignedCleanPlate(clean, masked_frame) for clean in clean_plates]
    readable = inputs.source.get_masks(frame).build_readable_mask(group) if network.is_see_through else None
    return RaformerInpainter(network, preset, masked_frame, load_neighbour, aligned_plates, map_function, readable)


def _composite_repairs(
    source: FrameSource,
    image: PlateImage,
    masks: FrameMasks,
    repairs: Mapping[int, Repair],
    copy_only: Mapping[int, Patch | None],
) -> list[Replacement]:
    layer = image.layer
    encoding = source.plate.encoding
    top = min(repair.hole.y for repair in repairs.values())
    bottom = max(repair.hole.window.bottom for repair in repairs.values())
    window = Window(image.colour.x, top, image.colour.window.width, bottom - top)
    rows = Patch(image.colour.extract_window(window), window.x, window.y)
    bits = image.header.parts[layer.part].bits
    for group, repair in repairs.items():
        composite_repair(rows, repair, masks.holdouts.get(group), encoding, bits)
    replacements = [Replacement(layer.part, layer.channels, rows)]
    if (alpha_rows := repair_alpha(image, encoding, rows, masks, copy_only)) and layer.alpha is not None:
        replacements.append(Replacement(layer.part, (layer.alpha,), alpha_rows))
    if masks.restore:
        restore_plate(rows, image.colour, masks.restore, encoding, bits)
        if alpha_rows and image.alpha:
            restore_plate(alpha_rows, image.alpha, masks.restore, None, bits)
    return replacements


@contextlib.contextmanager
def _add_frame_to_errors(source: FrameSource, frame: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.frame is not None:
            raise
        raise InputError(error.cause, source.plate.sequence.get_path(frame), frame, code=error.code) from None
