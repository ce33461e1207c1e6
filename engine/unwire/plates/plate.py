"""A plate: an image sequence or movie, with a selected layer and a colour encoding."""

import functools
import os
from dataclasses import dataclass, replace

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Geometry, Patch
from unwire.plates.colour import LINEAR, Encoding, find_encoding, find_plate_encoding
from unwire.plates.formats import EXR_SUFFIXES
from unwire.plates.image import Header, read_channels, read_header
from unwire.plates.layers import Layer, find_layer
from unwire.plates.sequence import MAX_FRAMES, Sequence, describe_frames
from unwire.plates.view_patterns import substitute_view


@dataclass(frozen=True)
class PlateImage:
    """A frame's colour channels [rows, columns, 1 or 3], in the file's own pixel type and encoding.

    `alpha` is [rows, columns, 1], and None if the layer has no alpha channel or a constant one.
    """

    header: Header
    layer: Layer
    colour: Patch
    alpha: Patch | None = None

    @property
    def byte_count(self) -> int:
        return self.colour.pixels.nbytes + (self.alpha.pixels.nbytes if self.alpha else 0)

    @property
    def geometry(self) -> Geometry:
        return self.header.parts[self.layer.part].geometry


def read_plate_image(header: Header, layer_name: str | None = None) -> PlateImage:
    layer = find_layer(header, layer_name)
    if layer.alpha is None:
        return PlateImage(header, layer, read_channels(header, layer.part, layer.channels))
    types = header.parts[layer.part].types
    if all(types[channel] == types[layer.alpha] for channel in layer.channels):
        # One read, so that the file is decompressed once.
        image = read_channels(header, layer.part, (*layer.channels, layer.alpha))
        colour = replace(image, pixels=np.dstack([*np.moveaxis(image.pixels[..., :-1], 2, 0)]))
        alpha = replace(image, pixels=image.pixels[..., -1:].copy())
    else:
        colour, alpha = (read_channels(header, layer.part, channels) for channels in (layer.channels, (layer.alpha,)))
    bits = alpha.pixels.view(f"u{alpha.pixels.itemsize}")
    return PlateImage(header, layer, colour, None if bits.min() == bits.max() else alpha)


def _is_exr_name(name: str | os.PathLike[str]) -> bool:
    return Sequence.parse(substitute_view(name, "view")).suffix in EXR_SUFFIXES


class Plate:
    """`frames` lists the frames on disk at construction. Reading is thread-safe.

    A movie is read in the form of its `result` sequence: as scene-linear half floats for EXR, and otherwise as codes.
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        colourspace: str | None = None,
        layer: str | None = None,
        result: str | os.PathLike[str] | None = None,
    ) -> None:
        self.sequence = Sequence.parse(name)
        self._is_linearised = self.sequence.is_movie and result is not None and _is_exr_name(result)
        self.frames = self.sequence.list_frames()
        self.layer_name = layer
        self._colourspace = colourspace
        self._frame_set = frozenset(self.frames)

    def __contains__(self, frame: int) -> bool:
        return frame in self._frame_set

    @functools.cached_property
    def encoding(self) -> Encoding:
        header = self.read_header(self.frames[0])
        if header.linearised_from:
            stored = find_encoding(header.linearised_from)
            return replace(stored, identity=f"linearised {stored.identity}", forward=None, inverse=None)
        return find_plate_encoding(header, find_layer(header, self.layer_name), self._colourspace)

    def get_frame_span(self, first: int | None = None, last: int | None = None) -> list[int]:
        """Return the frames from `first` to `last`, including missing ones. None is the plate's first or last frame."""
        first, last = self.frames[0] if first is None else first, self.frames[-1] if last is None else last
        if last - first >= MAX_FRAMES:
            raise InputError(f"frames run from {first} to {last}; choose some with --frames", str(self.sequence))
        return list(range(first, last + 1))

    def require_frames(self, frames: list[int] | None = None) -> list[int]:
        """Return `frames`, by default the full span. Raises InputError if any is missing."""
        frames = self.get_frame_span() if frames is None else frames
        if missing := [frame for frame in frames if frame not in self]:
            noun = "frame" if self.sequence.is_movie else "file"
            cause = f"the {noun} is missing; the plate has {describe_frames(self.frames)}"
            raise InputError(cause, self.sequence.get_path(missing[0]), missing[0])
        return frames

    def read_header(self, frame: int) -> Header:
        header = read_header(self.sequence.get_path(frame), frame)
        if not self._is_linearised:
            return header
        part = replace(header.parts[0], types=("half",) * len(header.parts[0].channels))
        return replace(header, parts=(part,), transfer=LINEAR, linearised_from=self._colourspace or header.transfer)

    def read_geometry(self, frame: int) -> Geometry:
        header = self.read_header(frame)
        return header.parts[find_layer(header, self.layer_name).part].geometry

    def read(self, frame: int) -> PlateImage:
        """Return the stored samples of `frame`. `encoding.to_linear` converts them to scene-linear RGB."""
        return read_plate_image(self.read_header(frame), self.layer_name)
