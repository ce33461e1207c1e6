"""Loads training footage within a memory budget."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.inpainting.cuts import is_cut
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.plates.colour import SRGB, Encoding, find_encoding, get_default_colourspace
from unwire.plates.image import read_header
from unwire.plates.plate import read_plate_image
from unwire.plates.samples import threshold_samples
from unwire.plates.sequence import MOVIE_SUFFIXES
from unwire.training.sources import WIRE_MASK_DIRECTORIES, Source

MIN_SIZE = 128
"""The minimum width and height of usable footage."""
MIN_CROP_SIZE = 384
"""The minimum size that a clip is cropped to."""
MAX_HALF = 6e4
"""The clipping limit for footage and samples, which are stored as half floats."""


@dataclass(frozen=True)
class Clip:
    """`frames` [N, rows, columns, 3] of one take, as sRGB codes: uint8, or half floats that may exceed 1.

    `wires` [N, rows, columns] marks real wires, which are excluded from inputs and targets.
    """

    name: str
    frames: Pixels
    wires: Mask | None = None


def sample_clip_pair(clips: list[Clip], rng: np.random.Generator, max_frames: int) -> list[Clip]:
    """Return two random clips, weighted by linear size and by length up to `max_frames`."""
    weights = np.array([min(len(clip.frames), max_frames) * clip.frames[0].size ** 0.5 for clip in clips])
    return [clips[index] for index in rng.choice(len(clips), 2, p=weights / weights.sum())]


def load_clips(sources: list[Source], budget: float, colourspace: str | None = None) -> Iterator[list[Clip]]:
    """Yield each source's clips, about `budget` bytes in total. Frames are cropped, then sources skipped, to fit."""
    max_count = max(1, int(budget / (MIN_CROP_SIZE**2 * 3 * np.mean([source.count for source in sources]))))
    selected = [sources[index] for index in np.linspace(0, len(sources) - 1, min(max_count, len(sources))).astype(int)]
    frames_left = sum(source.count for source in selected)
    for index, source in enumerate(selected):
        clips = _load_source(source, budget / frames_left, np.random.default_rng(index), colourspace)
        budget, frames_left = budget - sum(clip.frames.nbytes for clip in clips), frames_left - source.count
        yield clips


def _load_source(source: Source, frame_bytes: float, rng: np.random.Generator, colourspace: str | None) -> list[Clip]:
    """Split `source` into clips at cuts, and at changes of size or pixel type."""
    clips: list[Clip] = []
    position = rng.random(2)
    groups = itertools.groupby(
        _read_frames(source, colourspace), lambda frame: (frame[0].shape, frame[0].dtype, frame[1])
    )
    for ((height, width, channels), dtype, encoding), group in groups:
        if min(height, width) < MIN_SIZE:
            continue
        is_srgb8 = encoding.name == SRGB and dtype == np.uint8 and channels == 3
        full_size = np.array([width, height])
        scale = math.sqrt(frame_bytes / (height * width * (3 if is_srgb8 else 6)))
        size = np.minimum(full_size, np.maximum(MIN_CROP_SIZE, scale * full_size)).astype(int)
        crop = Window(*(position * (full_size - size)).astype(int), *size)
        frames, wires = [], []
        for pixels, _, mask in group:
            frames.append(Patch(pixels).extract_window(crop))
            wires.append(None if mask is None else Patch(mask).extract_window(crop))
        codes = np.stack(frames) if is_srgb8 else _encode_frames(frames, encoding)
        masks = None
        if any(mask is not None for mask in wires):
            masks = np.stack([np.zeros(codes.shape[1:3], bool) if mask is None else mask for mask in wires])
        views = [make_masked_frame(frame) for frame in codes]
        cuts = [index for index in range(1, len(views)) if is_cut(views[index - 1], views[index])]
        for first, end in itertools.pairwise([0, *cuts, len(codes)]):
            clips.append(Clip(source.name, codes[first:end], None if masks is None else masks[first:end]))
    return clips


def make_masked_frame(codes: Pixels, invalid_mask: Mask | None = None) -> MaskedFrame:
    """Wrap sRGB `codes` for the renderer's tracking and inpainting."""
    return MaskedFrame(lambda: Patch(codes), find_encoding(SRGB), None if invalid_mask is None else Patch(invalid_mask))


def _encode_frames(frames: list[Pixels], encoding: Encoding) -> Pixels:
    """Expose `frames` to mid grey, and encode them with the sRGB curve extended beyond 1."""

    def to_linear(pixels: Pixels) -> Floats:
        return np.nan_to_num(encoding.to_linear(pixels), posinf=0, neginf=0)

    level = np.mean([np.abs(to_linear(frame[::4, ::4])).mean(dtype=float) for frame in frames])
    codes = np.empty((len(frames), *frames[0].shape[:2], 3), np.float16)
    for index, frame in enumerate(frames):
        exposed = (to_linear(frame) * (0.18 / (level + 1e-20))).clip(-MAX_HALF, MAX_HALF)
        codes[index] = find_encoding(SRGB).from_linear(exposed, 3)
    return codes


def _read_frames(source: Source, colourspace: str | None) -> Iterator[tuple[Pixels, Encoding, Mask | None]]:
    if source.files[0].suffix.lower() in MOVIE_SUFFIXES:
        movie = cv2.VideoCapture(str(source.files[0]))
        movie.set(cv2.CAP_PROP_POS_FRAMES, source.start)
        for index in range(source.count):
            decoded, frame = movie.read()
            # A container's frame count is an estimate, so a movie may end early.
            if not decoded and source.start + index == 0:
                raise InputError("cannot read the movie", source.files[0])
            if not decoded:
                return
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), find_encoding(colourspace or SRGB), None
        return
    for path in source.files:
        image = read_plate_image(read_header(path))
        encoding = find_encoding(colourspace or get_default_colourspace(image.header, image.layer))
        yield image.colour.pixels, encoding, _read_wire_mask(path, image.colour.pixels.shape)


def _read_wire_mask(frame: Path, shape: tuple[int, ...]) -> Mask | None:
    """WRV2 keeps the mask for FRAMES/clip/00000.jpg at Wire_Masks/clip/00000.png."""
    for name in WIRE_MASK_DIRECTORIES:
        if (path := frame.parent.parent.parent / name / frame.parent.name / f"{frame.stem}.png").is_file():
            mask = read_plate_image(read_header(path)).colour.pixels
            if mask.shape[:2] != shape[:2]:
                raise InputError(f"the mask is not the size of {frame.name}", path)
            return threshold_samples(mask.max(axis=2), 0.1)
    return None
