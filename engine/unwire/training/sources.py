"""Finds the training footage in a directory, and splits off a validation set."""

import fnmatch
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from unwire.errors import InputError
from unwire.plates.sequence import MAX_FRAMES, MOVIE_SUFFIXES, Sequence

IMAGE_SUFFIXES = frozenset({".exr", ".dpx", ".tif", ".tiff", ".png", ".jpg", ".jpeg"})
MAX_CLIP_FRAMES = 36
"""Slightly more than the renderer's reference search in both directions."""
# Mask directories of DAVIS, YouTube-VOS and WRV2. Only WRV2's mark pixels to exclude from training.
WIRE_MASK_DIRECTORIES = ("Wire_Masks", "test_masks")
IGNORED_DIRECTORIES = frozenset(
    {"annotations", "annotations_unsupervised", "scribbles", "mask", "masks", "matte", "mattes"}
    | {name.lower() for name in WIRE_MASK_DIRECTORIES}
)


@dataclass(frozen=True)
class Source:
    """Up to MAX_CLIP_FRAMES consecutive frames: image files, or a movie from `start`. `name` is a relative path."""

    name: str
    files: tuple[Path, ...]
    start: int = 0
    count: int = 1


def find_sources(directory: Path) -> list[Source]:
    """Every movie, numbered sequence and still under `directory`, in a fixed order."""
    if not directory.is_dir():
        raise InputError("no such directory", directory)
    sources: list[Source] = []
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = sorted(
            name for name in subdirectories if name.lower() not in IGNORED_DIRECTORIES and name[0] != "."
        )
        paths = [Path(parent, name) for name in sorted(names) if name[0] != "."]
        for path in paths:
            if path.suffix.lower() in MOVIE_SUFFIXES:
                sources += _split_movie(path, path.relative_to(directory).as_posix())
        sources += _group_images([path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES], directory)
    if not sources:
        raise InputError(f"no footage here; looked for movies and for {', '.join(sorted(IMAGE_SUFFIXES))}", directory)
    return sources


def _split_movie(path: Path, name: str) -> Iterator[Source]:
    length = int(cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT))
    if not 1 <= length <= MAX_FRAMES:
        raise InputError("cannot read the movie", path)
    for start in range(0, length, MAX_CLIP_FRAMES):
        yield Source(name, (path,), start, min(MAX_CLIP_FRAMES, length - start))


def _group_images(paths: list[Path], directory: Path) -> Iterator[Source]:
    remaining = set(paths)
    for path in paths:
        if path not in remaining:
            continue
        sequence = Sequence.parse(path)
        # Stills are often numbered too (beach_7.jpg), but frame numbers are padded or are the entire name.
        if sequence.is_still or ((sequence.padding or 0) < 3 and sequence.name_prefix):
            files = [path]
            name = path
        else:
            files = [sequence.get_path(frame) for frame in sequence.list_frames()]
            name = Path(str(sequence))
        remaining -= set(files)
        if sequence.name_prefix.strip("._- ").lower().endswith(("matte", "mask")):
            continue
        for start in range(0, len(files), MAX_CLIP_FRAMES):
            chunk = tuple(files[start : start + MAX_CLIP_FRAMES])
            yield Source(name.relative_to(directory).as_posix(), chunk, count=len(chunk))


def split_validation_sources(
    sources: list[Source], patterns: Iterable[str], directory: Path
) -> tuple[list[Source], list[Source]]:
    """Return training and validation sources. Validation takes the names that match `patterns`, or every tenth."""
    names = list(dict.fromkeys(source.name for source in sources))
    held_out: set[str] = set()
    for pattern in patterns:
        if not (matches := fnmatch.filter(names, f"*{pattern}*")):
            raise InputError(f"--hold-out {pattern} matches no footage", directory)
        held_out.update(matches)
    held_out = held_out or set(names[1::10])
    if len(held_out) == len(names):
        raise InputError("--hold-out leaves nothing to train on", directory)
    training = [source for source in sources if source.name not in held_out]
    return training, [source for source in sources if source.name in held_out]
