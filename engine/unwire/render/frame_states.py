"""The state of each output frame of a sequence, which a render records and `unwire status` reads."""

import contextlib
import enum
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import unwire
from unwire.errors import InputError, UnwireError
from unwire.plates import file_properties, output_files, sequence
from unwire.plates.file_properties import export_properties, get_file_property
from unwire.plates.image import DIGEST_PROPERTY, compute_file_digest, translate_read_errors
from unwire.plates.output_files import Metadata, OutputState
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.render.fingerprint import get_compression, is_current
from unwire.render.frame_records import FrameRecord, read_record, write_record
from unwire.render.repair_inputs import RepairInputs
from unwire.runtime.model import WEIGHTS_DIRECTORY
from unwire.shot import MatteSequence, schema

_OUTPUT_PROPERTY = "output"
_MIN_KEYED_FRACTION = 0.25


class FrameState(enum.StrEnum):
    """From worst to best."""

    FAILED = "failed"
    STALE = "stale"
    MISSING = "missing"
    EXTERNAL = "external"
    """Written by another program, so its inputs are unknown."""
    RENDERED = "rendered"


class FrameStates:
    """For `frames` of `output`, the sequence that `views` share. Create it before any input is hashed."""

    def __init__(self, views: Sequence[RepairInputs], output: sequence.Sequence, frames: Sequence[int]) -> None:
        self._views = views
        self._output = output
        self._frames = frames
        self._still_files = [clean.file for view in views for clean in view.shot.clean_plates]
        self._still_files += filter(None, (view.shot.settings.model for view in views))
        self._sequences: list[tuple[sequence.Sequence, int]] = []
        for view in views:
            mattes = [x for wire in view.shot.wires for x in (wire.source, wire.holdout and wire.holdout.matte)]
            mattes += [override.region for override in view.shot.overrides]
            offsets = {matte.offset for matte in mattes if isinstance(matte, MatteSequence)}
            self._sequences.append((view.source.plate.sequence, 0))
            self._sequences += [(matte, offset) for matte in view.source.wires.sequences for offset in sorted(offsets)]
        # The key costs a `stat` of every input, which would be quadratic over the tasks of a farm job.
        shot_length = sum(frame in views[0].shot.frames for frame in views[0].source.plate.frames)
        inputs_key = self._compute_inputs_key() if len(frames) >= _MIN_KEYED_FRACTION * shot_length else None
        self._state_property = inputs_key and f"state {inputs_key}"

    def get_state(self, frame: int) -> FrameState:
        """FAILED is for a file that is empty or corrupt. Raises InputError if an input or the output is unreadable."""
        path = self._output.get_path(frame)

        def compute_state() -> str:
            return self._compare_inputs(
                frame, get_file_property(path, _OUTPUT_PROPERTY, lambda: _describe_output(path, frame))
            )

        with translate_read_errors(path, frame):
            try:
                name = self._state_property
                return FrameState(get_file_property(path, name, compute_state) if name else compute_state())
            except FileNotFoundError, NotADirectoryError:
                return FrameState.MISSING

    @contextlib.contextmanager
    def record_frame(self, frame: int) -> Iterator[None]:
        """Record the error that the block raises, or else the frame that it wrote."""
        path = self._output.get_path(frame)
        try:
            yield
        except UnwireError as error:
            write_record(path, read_record(path)._replace(failure=error.to_fields()["summary"]))
            raise
        with contextlib.suppress(OSError, InputError):
            # The version is read first, so that it cannot be that of a file which replaces this one meanwhile.
            version_key = file_properties.read_version_key(path)
            properties = {
                DIGEST_PROPERTY: compute_file_digest(path, frame),
                _OUTPUT_PROPERTY: _describe_output(path, frame),
            }
            if self._state_property:
                properties[self._state_property] = self._compare_inputs(frame, properties[_OUTPUT_PROPERTY])
            write_record(path, FrameRecord(export_properties(self.list_input_paths(frame)) | {version_key: properties}))

    def list_input_paths(self, frame: int) -> Iterator[Path]:
        """The inputs in the record of `frame`. The first and last frame also get those of no frame, such as handles."""
        yield from (files.get_path(frame + offset) for files, offset in self._sequences)
        if frame in (self._frames[0], self._frames[-1]):
            yield from (*self._still_files, *_list_weights())
            for files, offset in self._sequences:
                with contextlib.suppress(InputError):
                    other_frames = set(files.list_frames()).difference(other + offset for other in self._frames)
                    yield from map(files.get_path, other_frames)

    def _compare_inputs(self, frame: int, inspection: str) -> FrameState:
        state_name, metadata = json.loads(inspection)
        if OutputState[state_name] is OutputState.MISSING:
            return FrameState.FAILED
        if OutputState[state_name] is OutputState.FOREIGN:
            return FrameState.EXTERNAL
        return FrameState.RENDERED if self._is_current(frame, metadata) else FrameState.STALE

    def _is_current(self, frame: int, metadata: Metadata) -> bool:
        # The fingerprint includes the version, so this only saves hashing the inputs.
        if metadata.get(ATTRIBUTE_PREFIX + "version") != unwire.__version__:
            return False
        return is_current(self._views, frame, metadata, get_compression(metadata))

    def _compute_inputs_key(self) -> str | None:
        """Hash the shot, the weights and the version of every input file. While it is unchanged, so are the states.

        Return None if a file is unreadable, or so recent that it could change and keep its version.
        """
        inputs: list[object] = [unwire.__version__]
        try:
            for view in self._views:
                inputs += [schema.to_json(view.shot, lambda path: path.name), view.source.plate.encoding.identity]
                # A clean plate's encoding is detected among the config's colour spaces.
                inputs += [os.environ.get("OCIO")] if view.shot.clean_plates else []
            inputs += [compute_file_digest(path) for path in _list_weights()]
            sequences = dict.fromkeys(files for files, _ in self._sequences)
            paths = [path for files in sequences for path in files.list_files(files.list_frames())]
            versions = [file_properties.read_settled_version(path) for path in paths + self._still_files]
        except OSError, InputError:
            return None
        inputs += [versions, [(files.format_name(), files.movie_start) for files in sequences]]
        return None if None in versions else hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]


def _list_weights() -> list[Path]:
    return sorted(WEIGHTS_DIRECTORY.glob("*.onnx"))


def _describe_output(path: Path, frame: int) -> str:
    state, metadata = output_files.inspect_output(path, frame, "repair")
    return json.dumps([state.name, metadata])
