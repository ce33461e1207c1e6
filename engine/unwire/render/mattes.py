"""Writing a shot's wires as a matte sequence."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import unwire
from unwire.concurrency import get_core_count, map_in_order, open_thread_pool
from unwire.events import Event, FrameDone, Notice, Started
from unwire.imaging.window import Geometry, Patch
from unwire.plates import output_files
from unwire.plates.sequence import Sequence
from unwire.plates.view_patterns import has_view_token, substitute_view
from unwire.plates.write import ATTRIBUTE_PREFIX, write_exr
from unwire.render.output_guard import OutputGuard
from unwire.render.provenance import Provenance
from unwire.render.shot_loader import PathName, open_plate, select_frames
from unwire.render.views import list_plate_views, select_view, split_views
from unwire.render.wire_masks import WireMasks
from unwire.shot import Shot


class _MatteJob(NamedTuple):
    frames: list[int]
    write_frame: Callable[[int], FrameDone]


def write_mattes(
    shot: Shot, output: PathName, *, frames: Iterable[int] | None = None, grown: bool = False, overwrite: bool = False
) -> Iterator[Event]:
    """Write half-float EXRs with channel A: a sequence for each view if `output` has %V, or else the main view's.

    The matte is the wires' own, attenuated by any holdout. With `grown` it is the repair matte.
    """
    shot = replace(shot, output=None)
    frames = None if frames is None else list(frames)
    if has_view_token(output):
        targets = [(view.shot, substitute_view(output, view.token)) for view in split_views(shot).views]
    else:
        targets = [(select_view(shot), Path(output))]
        if len(names := list_plate_views(shot)) > 1:
            yield Notice(f'this is the matte of view "{names[0]}"; for every view, put %V in the output\'s name')
    # Every view passes its checks before any writes. Only the last reports progress.
    jobs = [_prepare_view(view_shot, name, frames, grown, overwrite) for view_shot, name in targets]
    yield Started(tuple(jobs[-1].frames))
    thread_count = min(get_core_count(), 8)
    with open_thread_pool(thread_count) as executor:
        for job in jobs:
            events = map_in_order(executor, job.write_frame, job.frames, 2 * thread_count)
            yield from (event for event in events if job is jobs[-1])


def _prepare_view(shot: Shot, output: Path, frames: list[int] | None, grown: bool, overwrite: bool) -> _MatteJob:
    """Check the inputs and outputs of a single-view `shot`, and create the output directory."""
    plate = open_plate(shot)
    wires = WireMasks(shot)
    sequence = Sequence.parse(output)
    frame_list = select_frames(shot, plate, frames, sequence)
    output_files.check_exr_sequence(sequence, frame_list)
    clean_plate_files = [clean.file for clean in shot.clean_plates]
    output_files.check_not_input(sequence, frame_list, [plate.sequence, *wires.sequences], clean_plate_files)
    guard = OutputGuard(sequence, "matte", overwrite, Provenance(plate))
    for frame in frame_list:
        wires.validate_frame(frame, plate.read_geometry(frame))
        guard.check_frame(frame)
    output_files.prepare_directory(sequence, frame_list[0], 0)

    def write_frame(frame: int) -> FrameDone:
        geometry = plate.read_geometry(frame)
        if grown:
            matte = wires.build_masks(frame, plate.read(frame), plate.encoding).compute_repair_matte()
        else:
            matte = wires.draw_matte(frame, geometry)
        with guard.protect_frame(frame) as identity:
            write_matte(sequence.get_path(frame), matte, geometry, identity)
        return FrameDone(frame, sequence.get_path(frame))

    return _MatteJob(frame_list, write_frame)


def write_matte(
    path: Path, matte: Patch | None, geometry: Geometry, attributes: Mapping[str, str] | None = None
) -> None:
    alpha = np.zeros((geometry.data.height, geometry.data.width), np.float16)
    if matte and not (overlap := matte.window.intersect_with(geometry.data)).is_empty:
        # Converting to half floats is slow, and a matte is mostly empty.
        pixels = matte.pixels[overlap.get_slices_in(matte.window)]
        is_nonzero = pixels > 0
        alpha[overlap.get_slices_in(geometry.data)][is_nonzero] = pixels[is_nonzero]
    metadata = {output_files.KIND_ATTRIBUTE: "matte", ATTRIBUTE_PREFIX + "version": unwire.__version__}
    write_exr(path, {"A": alpha}, geometry, {**metadata, **(attributes or {})})
