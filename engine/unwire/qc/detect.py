"""Run the detector on whole frames, without a reference plate or a matte."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import unwire
from unwire.concurrency import get_core_count, open_thread_pool
from unwire.events import Event, FrameDone, Notice, Started
from unwire.plates import output_files
from unwire.plates.frame_triplets import iterate_frame_triplets
from unwire.plates.plate import Plate
from unwire.plates.sequence import Sequence
from unwire.plates.write import ATTRIBUTE_PREFIX, write_exr
from unwire.render.output_guard import OutputGuard
from unwire.render.provenance import Provenance
from unwire.render.shot_loader import PathName, select_frames
from unwire.runtime.detector import Detector
from unwire.shot import Shot

_KIND = "detection"


def write_detections(
    source: PathName,
    output: PathName,
    *,
    frames: Iterable[int] | None = None,
    colourspace: str | None = None,
    layer: str | None = None,
    model: Path | None = None,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> Iterator[Event]:
    """Write half-float EXRs with the source's windows. Channel A is the probability that a pixel was repaired."""
    plate = Plate(source, colourspace=colourspace, layer=layer)
    sequence = Sequence.parse(output)
    selected_frames = select_frames(Shot(plate=Path(source)), plate, frames, sequence)
    output_files.check_exr_sequence(sequence, selected_frames)
    output_files.check_not_input(sequence, selected_frames, [plate.sequence], [])
    guard = OutputGuard(sequence, _KIND, overwrite, Provenance(plate))
    for frame in selected_frames:
        plate.read_geometry(frame)
        guard.check_frame(frame)
    detector = Detector(model, device)
    thread_count = get_core_count(threads)
    description = f"{plate.read_geometry(selected_frames[0]).display}, {plate.encoding.name}"
    output_files.prepare_directory(sequence, selected_frames[0], 0)
    metadata = {ATTRIBUTE_PREFIX + "version": unwire.__version__, ATTRIBUTE_PREFIX + "model": detector.digest}
    if detector.cuda_error:
        yield Notice(f"using the CPU: {detector.cuda_error}")
    yield Started(tuple(selected_frames), device=detector.device, plate=description)
    with open_thread_pool(thread_count) as pool:
        for frame, geometry, triplet in iterate_frame_triplets(plate, selected_frames):
            probability = detector.detect(*triplet, pool.map)
            with guard.protect_frame(frame) as identity:
                write_exr(
                    sequence.get_path(frame), {"A": probability.astype(np.float16)}, geometry, identity | metadata
                )
            yield FrameDone(frame, sequence.get_path(frame))
