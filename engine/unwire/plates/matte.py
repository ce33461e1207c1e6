"""Matte sequences: frame mapping, channel selection and alignment with the plate."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Geometry, Patch
from unwire.plates import matte_channels, matte_labels
from unwire.plates.image import Header, compute_file_digest
from unwire.plates.matte_channels import ChannelSet, Selection
from unwire.plates.matte_noise import MIN_MATTE_VALUE as MIN_MATTE_VALUE
from unwire.plates.matte_noise import clean_matte, fill_solid_areas
from unwire.plates.samples import to_float
from unwire.plates.sequence import Sequence, describe_frames
from unwire.plates.views import read_view_header


class Matte:
    """Plate frame N uses matte frame N + `offset`. A still, or a sole frame given by file name, is held."""

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        channel: str | None = None,
        offset: int = 0,
        view: str | None = None,
        is_holdout: bool = False,
    ) -> None:
        self.sequence = Sequence.parse(name)
        frames = self.sequence.list_frames()
        if len(frames) == 1 and self.sequence.typed_frame is not None:
            self.sequence = Sequence(self.sequence.directory, self.sequence.get_path(frames[0]).name)
        self._frames = frozenset(frames)
        self._offset = offset
        self._channel = channel
        self._view = view
        self._is_holdout = is_holdout
        self._label_indices = matte_labels.parse_label_indices(channel)
        self._selection = Selection()
        self._has_labels = False
        if channel is None:
            self._selection = matte_channels.select_channels(self._read_headers(), is_holdout)
            # A wire is repaired wherever its matte is not 0, so only a holdout needs its labels made solid.
            self._has_labels = is_holdout and view is None and matte_labels.is_label_sequence(self._read_headers())

    def get_path(self, frame: int) -> Path:
        return self.sequence.get_path(frame + self._offset)

    def has_frame(self, frame: int) -> bool:
        return self.sequence.is_still or frame + self._offset in self._frames

    def validate_frame(self, frame: int, geometry: Geometry) -> None:
        """Check the header of `frame` against the plate's `geometry`. Raises InputError."""
        header = self._read_header(frame)
        for source in self._find_sources(header):
            compute_plate_offset(header, source.part, geometry, "matte")

    def compute_digest(self, frame: int) -> str:
        inputs = [compute_file_digest(self.get_path(frame), frame), self._channel, self._selection.use_colour]
        optional_inputs = self._view, self._selection.layer_name, self._has_labels
        return " ".join(map(str, [*inputs, *filter(None, optional_inputs)]))

    def read_frame(self, frame: int, geometry: Geometry) -> Patch:
        """At the plate's coordinates, without haze or noise. A clean matte keeps the file's own pixel type."""
        header = self._read_header(frame)
        sources = self._find_sources(header)
        if self._channel is None:
            matte_channels.check_other_layers(header, sources[0], self._is_holdout)
        matte, *others = (self._read_source(header, source, geometry) for source in sources)
        for other in others:
            window = matte.window.union_with(other.window)
            pixels = np.maximum(to_float(matte.extract_window(window)), to_float(other.extract_window(window)))
            matte = Patch(pixels, window.x, window.y)
        return matte

    def _read_source(self, header: Header, source: ChannelSet, geometry: Geometry) -> Patch:
        x, y = compute_plate_offset(header, source.part, geometry, "matte")
        matte = None
        if len(source.channels) > 1 and (self._channel is None or self._label_indices):
            matte = matte_labels.read_palette_labels(header, self._label_indices, self._is_holdout)
        if matte is None:
            matte = matte_channels.read_maximum(header, source)
            if self._has_labels:
                matte = Patch((matte.pixels > 0).astype(np.float32), matte.x, matte.y)
            matte = clean_matte(matte, header.parts[source.part].geometry.display, has_ringing=header.has_ringing)
            matte = fill_solid_areas(matte) if self._is_holdout else matte
        return Patch(matte.pixels, matte.x + x, matte.y + y)

    def _find_sources(self, header: Header) -> list[ChannelSet]:
        if self._channel is None:
            return [matte_channels.get_selected_channels(header, self._selection, self._is_holdout)]
        if self._label_indices and matte_labels.read_palette(header) is not None:
            return matte_channels.find_channels(header, "rgb")
        return matte_channels.find_channels(header, self._channel)

    def _read_headers(self) -> Iterator[Header]:
        for frame in sorted(self._frames):
            yield read_view_header(self.sequence.get_path(frame), frame - self._offset, self._view)

    def _read_header(self, frame: int) -> Header:
        path = self.get_path(frame)
        if not self.has_frame(frame):
            cause = f"the matte is missing; it has {describe_frames(self._frames)}"
            if self.sequence.is_movie:
                cause += f". To number the movie from 1001, name it {path.name}@1001"
            elif len(self._frames) == 1:
                cause += f". To hold that frame, name its file: {self.sequence.get_path(min(self._frames))}"
            elif not self._offset:
                cause += ". If it is numbered differently from the plate, give an offset (--matte-offset)"
            raise InputError(cause, path, frame)
        return read_view_header(path, frame, self._view)


def compute_plate_offset(header: Header, part: int, plate: Geometry, role: str) -> tuple[int, int]:
    """Return the (x, y) offset that aligns an image with `plate`. Formats without windows have their origin at 0."""
    image = header.parts[part].geometry
    if image.display == plate.display or plate.data in (image.data, image.display):
        return 0, 0
    for window in (plate.display, plate.data):
        if (window.width, window.height) == (image.display.width, image.display.height):
            return window.x - image.display.x, window.y - image.display.y
    raise header.make_error(f"the {role} is {image.display}, but the plate is {plate.display}")
