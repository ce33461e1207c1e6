"""Reading an artist's clean plates, and finding which of their pixels can be trusted."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Geometry, Mask, Patch
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.paint.layer import PaintLayer, create_paint_layer
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.plates.colour import Encoding, find_encoding, get_default_colourspace
from unwire.plates.colour_matching import match_encoding
from unwire.plates.image import compute_file_digest, read_channels, read_header
from unwire.plates.layers import find_layer, list_colour_layers
from unwire.plates.matte import MIN_MATTE_VALUE, compute_plate_offset
from unwire.plates.samples import threshold_samples
from unwire.render.cache import FrameCache
from unwire.render.frame_source import FrameSource
from unwire.render.paint_detection import find_painted_pixels, find_source_frame
from unwire.shot import CleanPlate

_PAINT_RADIUS = 8  # masked pixels farther than this from any paint count as unpainted wire


class CleanPlateSource:
    def __init__(self, clean: CleanPlate, source: FrameSource, geometry: Geometry) -> None:
        self.frame = clean.frame
        self.frames = clean.frames
        self.path = clean.file
        self._source = source
        self._header = header = read_header(self.path)
        plate = source.plate
        self._layer = find_layer(header, plate.layer_name if len(list_colour_layers(header)) > 1 else None)
        self._shift = compute_plate_offset(header, self._layer.part, geometry, "clean plate")
        # A clean plate in the plate's format is assumed to have the plate's encoding.
        original = plate.read_header(plate.frames[0])
        default_colourspace = get_default_colourspace(header, self._layer)
        has_plate_format = default_colourspace == get_default_colourspace(
            original, find_layer(original, plate.layer_name)
        )
        self._default_encoding = plate.encoding if has_plate_format else find_encoding(default_colourspace)
        self.clear_cache()

    @functools.cached_property
    def digest(self) -> str:
        digest = f"{compute_file_digest(self.path)} {self.frame}"
        if self.frame is None and self.source_frame is not None:
            digest += f" {self.source_frame} {self._source.get_digest(self.source_frame, None)}"
        return digest if self.encoding is self._default_encoding else f"{digest} {self.encoding.identity}"

    @functools.cached_property
    def encoding(self) -> Encoding:
        """The format's default encoding, unless another makes the clean plate match its source frame."""
        frame = self.source_frame
        plate = self._source.plate
        if frame is None or frame not in plate:
            return self._default_encoding
        original = self._source.get_image(frame).colour
        return match_encoding(self._read_colour(), self._default_encoding, original, plate.encoding)

    @functools.cached_property
    def source_frame(self) -> int | None:
        """The frame that was painted on: `frame` if given, or else the one that the pixels match."""
        if self.frame is not None:
            return self.frame
        plate = self._source.plate
        frames = filter(self._source.is_usable_reference, plate.frames)
        return find_source_frame(self._header, self._layer, plate, frames)

    def get_masked_frame(self, group: int) -> MaskedFrame:
        return self._masked_frames.get(0, lambda: self._read_masked_frame(group), group)

    def get_paint_layer(self, group: int) -> PaintLayer | None:
        """Return None if the source frame is unknown, or the clean plate repairs none of its hole for `group`."""
        return self._paint_layers.get(0, lambda: self._create_paint_layer(group), group)

    def clear_cache(self) -> None:
        self._masked_frames = FrameCache[MaskedFrame]()
        self._paint_layers = FrameCache[PaintLayer | None]()

    def _create_paint_layer(self, group: int) -> PaintLayer | None:
        source, frame = self._source, self.source_frame
        if frame is None or not source.is_usable_reference(frame, group):
            return None
        if (hole := source.get_masks(frame, group).holes.get(group)) is None:
            return None
        return create_paint_layer(self.get_masked_frame(group), source.get_masked_frame(frame, group), hole)

    def _read_colour(self) -> Patch:
        colour = read_channels(self._header, self._layer.part, self._layer.channels)
        return Patch(colour.pixels, colour.x + self._shift[0], colour.y + self._shift[1])

    def _read_masked_frame(self, group: int) -> MaskedFrame:
        colour = self._read_colour()
        invalid_mask = self._find_transparent_pixels(colour) | self._find_unpainted_pixels(colour, group)
        return MaskedFrame(lambda: colour, self.encoding, Patch(invalid_mask, colour.x, colour.y))

    def _find_transparent_pixels(self, colour: Patch) -> Mask:
        """Alpha counts only if the image is premultiplied, that is, black where alpha is 0."""
        channels = self._header.parts[self._layer.part].channels
        if "A" in channels:
            alpha = read_channels(self._header, self._layer.part, (channels.index("A"),)).pixels[..., 0]
            empty = ~threshold_samples(alpha, MIN_MATTE_VALUE)
            if empty.any() and not threshold_samples(colour.pixels[empty], MIN_MATTE_VALUE).any():
                return ~threshold_samples(alpha, 1 - MIN_MATTE_VALUE)
        return np.zeros(colour.pixels.shape[:2], bool)

    def _find_unpainted_pixels(self, colour: Patch, group: int) -> Mask:
        """Return the wire and holdout pixels that are unchanged from the source frame."""
        unpainted = np.zeros(colour.pixels.shape[:2], bool)
        frame = self.source_frame
        if frame is None or not self._source.is_usable_reference(frame, group):
            return unpainted
        original = self._source.get_image(frame).colour
        invalid_mask = self._source.get_masks(frame, group).build_invalid_mask(group)
        if invalid_mask is None or original.pixels.shape[2] != colour.pixels.shape[2]:
            return unpainted
        window = invalid_mask.window.add_margin(2 * _PAINT_RADIUS).intersect_with(colour.window)
        if not window.is_empty:
            wire_mask = invalid_mask.extract_window(window)
            encoding = self._source.plate.encoding
            painted = find_painted_pixels(
                colour.extract_window(window), self.encoding, original.extract_window(window), encoding, wire_mask
            )
            # This opening excludes the matte's margin beside the paint, and keeps the wire up to the paint's edge.
            far_from_paint = wire_mask & ~dilate_mask(painted, _PAINT_RADIUS)
            unpainted[window.get_slices_in(colour.window)] = (
                wire_mask & ~painted & dilate_mask(far_from_paint, _PAINT_RADIUS + 1)
            )
        return unpainted


def select_nearest(
    clean_plates: Sequence[CleanPlateSource],
    get_frame: Callable[[CleanPlateSource], int | None],
    frame: int,
    max_distant_count: int,
) -> list[CleanPlateSource]:
    """Of the clean plates painted more than MAX_FRAME_OFFSET from `frame`, keep the nearest `max_distant_count`.

    The work for one frame then does not grow with the length of the shot.
    """
    distances = {clean: 0 if (origin := get_frame(clean)) is None else abs(origin - frame) for clean in clean_plates}
    distant = sorted(
        (clean for clean in clean_plates if distances[clean] > MAX_FRAME_OFFSET), key=distances.__getitem__
    )
    omitted = set(distant[max_distant_count:])
    return [clean for clean in clean_plates if clean not in omitted]
