"""Recording which plate an output frame was made from, and deciding whether another plate belongs to the same shot."""

import contextlib
import hashlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Pixels
from unwire.plates.image import read_header, translate_read_errors
from unwire.plates.output_files import KIND_ATTRIBUTE, Metadata
from unwire.plates.plate import Plate, read_plate_image
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.shot import paths

PLATE_NAME = ATTRIBUTE_PREFIX + "plate"
PLATE_DIGEST = ATTRIBUTE_PREFIX + "plateDigest"

_PATH_XATTR = "user.unwire.plate"
_VERSION_TOKEN = re.compile(r"(?:[/._ -]|^)v\d+(?=[/._ -])", re.IGNORECASE)
_BLOCK_COUNT = 16
_BLOCK_BYTES = 2**14
_MAX_COMPARED_ROWS = 128
_MIN_GRADIENT_AGREEMENT = 0.75  # Unrelated images score 0.5. A regrade scores nearly 1 outside the repair.


@dataclass(frozen=True)
class Provenance:
    """Identifies `plate` in output frames.

    A frame's bytes must not depend on where the shot is, so its metadata has only the plate's name and digest. The
    plate's path goes in an extended attribute, where the file system has those.

    `path_mapping` is a directory as this farm node names it, then as the submitter does. The latter is recorded.
    """

    plate: Plate
    path_mapping: tuple[Path, Path] | None = None

    def get_attributes(self, frame: int) -> dict[str, str]:
        path = self.plate.sequence.get_path(frame)
        name = path.name.encode(errors="replace").decode()
        return {PLATE_NAME: name, PLATE_DIGEST: _compute_sampled_digest(path, frame)}

    def record_plate_path(self, frame: int, output_path: Path) -> None:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                os.setxattr(output_path, _PATH_XATTR, os.fsencode(self._get_submitted_path(frame)))

    def is_same_shot(self, frame: int, output_path: Path, metadata: Metadata) -> bool:
        """Return whether `output_path`, with `metadata`, was made from the plate, a copy or another version of it."""
        expected = self.get_attributes(frame)
        if metadata.get(PLATE_DIGEST) == expected[PLATE_DIGEST]:
            return True
        if (recorded_path := read_plate_path(output_path)) is not None:
            plate_path = self.plate.sequence.get_path(frame)
            if _equal_apart_from_version(recorded_path, self._get_submitted_path(frame)):
                return True
            if _equal_apart_from_version(os.path.realpath(recorded_path), os.path.realpath(plate_path)):
                return True
            # Two takes from a static camera can look alike, so pixels do not overrule a path that is still valid.
            if not _is_relocated(recorded_path, plate_path, output_path):
                return False
        # Release 0.2.0 recorded no name.
        if PLATE_NAME in metadata and not _equal_apart_from_version(str(metadata[PLATE_NAME]), expected[PLATE_NAME]):
            return False
        # Only a repair contains the plate's pixels.
        return metadata.get(KIND_ATTRIBUTE) != "repair" or _shows_same_image(self.plate, frame, output_path)

    def _get_submitted_path(self, frame: int) -> Path:
        path = Path(os.path.normpath(self.plate.sequence.get_path(frame).absolute()))
        if self.path_mapping and path.is_relative_to(self.path_mapping[0]):
            return self.path_mapping[1] / path.relative_to(self.path_mapping[0])
        return path


def read_plate_path(output_path: Path) -> Path | None:
    """Return what `Provenance.record_plate_path` recorded, or None if the file system or a copy did not keep it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return Path(os.fsdecode(os.getxattr(output_path, _PATH_XATTR)))
    return None


def _is_relocated(recorded_path: Path, plate_path: Path, output_path: Path) -> bool:
    """Return whether the plate at `recorded_path` is gone, or its directory tree was copied along with the output."""
    if not os.path.lexists(recorded_path):
        return True
    original_output = paths.resolve_path(
        paths.format_relative_path(output_path, plate_path.parent), recorded_path.parent
    )
    return os.path.lexists(original_output) and original_output.resolve() != output_path.resolve()


def _equal_apart_from_version(first: str | Path, second: str | Path) -> bool:
    return _VERSION_TOKEN.sub("", Path(first).as_posix()) == _VERSION_TOKEN.sub("", Path(second).as_posix())


def _compute_sampled_digest(path: Path, frame: int) -> str:
    """Hash the size and evenly spaced blocks, so that a command that needs only headers does not read whole plates."""
    with translate_read_errors(path, frame), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        digest = hashlib.sha256(str(size).encode())
        for offset in range(0, size, max(_BLOCK_BYTES, size // _BLOCK_COUNT)):
            file.seek(offset)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:32]


def _shows_same_image(plate: Plate, frame: int, output_path: Path) -> bool:
    """Compare the signs of horizontal gradients, which a grade preserves. Flat areas are not counted."""
    source = plate.read(frame).colour
    try:
        output = read_plate_image(read_header(output_path, frame), plate.layer_name).colour
    except InputError:
        return False
    if source.pixels.shape != output.pixels.shape:
        return False
    source_signs = compute_gradient_signs(source.pixels)
    output_signs = compute_gradient_signs(output.pixels)
    products = source_signs * output_signs
    if not source_signs.any():
        return bool(np.count_nonzero(output_signs) <= (1 - _MIN_GRADIENT_AGREEMENT) * output_signs.size)
    return bool(np.count_nonzero(products > 0) > _MIN_GRADIENT_AGREEMENT * np.count_nonzero(products))


def compute_gradient_signs(pixels: Pixels) -> Pixels:
    """Return -1, 0 or 1 for each pair of horizontal neighbours, on evenly spaced rows."""
    rows = pixels[:: max(1, len(pixels) // _MAX_COMPARED_ROWS)]
    return (rows[:, 1:] > rows[:, :-1]).astype(np.int8) - (rows[:, 1:] < rows[:, :-1])
