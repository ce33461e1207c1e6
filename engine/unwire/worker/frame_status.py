"""Determine which of a shot's output frames are up to date."""

import functools
from pathlib import Path

from unwire.plates import output_files
from unwire.plates.image import compute_file_digest
from unwire.plates.sequence import Sequence
from unwire.render.fingerprint import is_current
from unwire.render.frame_source import FrameSource, RenderCaches
from unwire.render.provenance import PLATE_NAME, Provenance
from unwire.render.repair_inputs import RepairInputs
from unwire.render.shot_loader import open_plate
from unwire.render.views import ShotView, split_views
from unwire.render.wire_masks import WireMasks
from unwire.runtime.raformer import Raformer
from unwire.shot import Shot

RENDERED, STALE, FOREIGN = "rendered", "stale", "foreign"


@functools.lru_cache(4096)
def _inspect_output(path: Path, frame: int, digest: str) -> tuple[output_files.OutputState, output_files.Metadata]:
    """`digest` is part of the cache key, so unchanged files are not read again after each edit."""
    return output_files.inspect_output(path, frame, "repair")


def _open_repair_inputs(shot: Shot, network: Raformer | None) -> RepairInputs:
    plate = open_plate(shot)
    source = FrameSource(shot, plate, WireMasks(shot), RenderCaches(0))
    return RepairInputs(source, plate.read_geometry(plate.frames[0]), lambda: network)


class _OutputSequence:
    """The output of `views`, which share one file for each frame."""

    def __init__(self, views: list[ShotView], network: Raformer | None) -> None:
        self.sequence = Sequence.parse(str(views[0].shot.output))
        self._inputs = [_open_repair_inputs(view.shot, network) for view in views]
        self._provenance = Provenance(self._inputs[0].source.plate)

    def get_state(self, frame: int) -> str | None:
        if not (path := self.sequence.get_path(frame)).exists():
            return None
        ownership, metadata = _inspect_output(path, frame, compute_file_digest(path, frame))
        if ownership is not output_files.OutputState.UNMODIFIED:
            return None if ownership is output_files.OutputState.MISSING else FOREIGN
        if is_current(self._inputs, frame, metadata):
            return RENDERED
        # A file that records no plate would have to be decoded, which is left to the render.
        can_compare = PLATE_NAME in metadata and frame in self._provenance.plate
        return FOREIGN if can_compare and not self._provenance.is_same_shot(frame, path, metadata) else STALE


class FrameStatusReader:
    """Applies the same freshness check as a render. `output` is the sequence that holds the main view."""

    def __init__(self, shot: Shot, network: Raformer | None) -> None:
        self._outputs = [_OutputSequence(views, network) for views in split_views(shot).group_by_file()]
        self.output = self._outputs[0].sequence

    def get_state(self, frame: int) -> str | None:
        """Return RENDERED, STALE or FOREIGN for all views of `frame` together, or None if there is no usable file."""
        states = {output.get_state(frame) for output in self._outputs}
        if FOREIGN in states:
            return FOREIGN
        return states.pop() if len(states) == 1 else STALE
