"""Label masks, as segmentation tools write them: a pixel's value or colour is an object's ID, not its opacity."""

import functools
import re
from collections.abc import Iterable

import cv2
import numpy as np

from unwire.imaging.window import Mask, Patch, Pixels
from unwire.plates import png
from unwire.plates.file_properties import get_file_property
from unwire.plates.image import Header, read_channels, translate_read_errors

_MAX_GREY_LABEL = 15
_MAX_LABEL_COUNT = 32
_MAX_THICKNESS_RATIO = 4
_PALETTE_COLOUR_TYPE = 3


def parse_label_indices(channel: str | None) -> list[int] | None:
    """The palette indices in a channel option such as `index.1,index.3`; None for any other option."""
    if channel and re.fullmatch(r"index\.\d{1,3}(\s*,\s*index\.\d{1,3})*", channel):
        return [int(digits) for digits in re.findall(r"\d+", channel)]
    return None


def read_palette(header: Header) -> Pixels | None:
    """The colours [entries, 3] of a palette PNG; None for any other file."""
    if header.format != "png":
        return None
    with translate_read_errors(header.path, header.frame), header.path.open("rb") as file:
        if (start := file.read(26))[25:] != bytes([_PALETTE_COLOUR_TYPE]):
            return None
        chunks, _ = png.split_chunks(start + file.read())
    return np.frombuffer(dict(chunks)[b"PLTE"], np.uint8).reshape(-1, 3)


def read_palette_labels(header: Header, indices: list[int] | None, is_holdout: bool) -> Patch | None:
    """The objects at `indices`, or all of them, as a solid matte. None unless `header` is a palette of labels."""
    if (palette := read_palette(header)) is None or (indices is None and _is_opacity_ramp(palette)):
        return None
    colours, entries = _pack_colours(read_channels(header, 0, (0, 1, 2)).pixels), _pack_colours(palette)
    if indices is None:
        background = 0 if (colours == 0).any() else entries[0]
        used = np.unique(colours[colours != background])
        if len(used) > _MAX_LABEL_COUNT:
            return None
        if len(used) > 1 and not is_holdout:
            _check_thickness(header, {int(np.argmax(entries == colour)): colours == colour for colour in used})
        return Patch((colours != background).astype(np.float32))
    if max(indices) >= len(palette):
        raise header.make_error(
            f"no channel 'index.{max(indices)}'; the palette has index.0 to index.{len(palette) - 1}"
        )
    return Patch(np.isin(colours, entries[indices]).astype(np.float32))


def is_label_sequence(headers: Iterable[Header]) -> bool:
    """Whether 8-bit frames with no palette hold only small IDs, or only the colours of the PASCAL VOC palette."""
    has_labels = False
    for header in headers:
        part = header.parts[0]
        if header.format == "jpeg" or set(part.types) != {"uint8"} or len(part.channels) not in (1, 3):
            return False
        with translate_read_errors(header.path, header.frame):
            kind = get_file_property(header.path, "labels", functools.partial(_classify_labels, header))
        if kind in ("colours", "matte"):
            return kind == "colours"
        has_labels |= kind == "indices"
    return has_labels


def _classify_labels(header: Header) -> str:
    """Return "colours" or "indices" for labels, "matte" for other values, or "dark" if the frame does not tell."""
    pixels = read_channels(header, 0, tuple(range(len(header.parts[0].channels)))).pixels
    if pixels.max() > _MAX_GREY_LABEL:
        return "colours" if not (pixels % 64).any() and (pixels != pixels[..., :1]).any() else "matte"
    return "indices" if pixels.min() == 0 < pixels.max() else "dark"


def _is_opacity_ramp(palette: Pixels) -> bool:
    """Greys, or several shades of one hue: a soft matte that an optimiser stored with a palette."""
    colours = np.unique(palette[palette.any(axis=1)], axis=0).astype(np.float32)
    if (np.ptp(colours, axis=1) <= 2).all():
        return True
    brightest = colours[colours.sum(axis=1).argmax()]
    shades = colours.max(axis=1, keepdims=True) / brightest.max() * brightest
    return len(colours) > 1 and bool(np.abs(colours - shades).max() <= 2)


def _pack_colours(colours: Pixels) -> Pixels:
    return colours[..., 0].astype(np.uint32) << 16 | colours[..., 1].astype(np.uint32) << 8 | colours[..., 2]


def _check_thickness(header: Header, masks: dict[int, Mask]) -> None:
    """Several wires are one matte. A wire and a far thicker object, such as the actor, are not."""
    thicknesses = {
        index: 2 * float(cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3).max())
        for index, mask in masks.items()
    }
    if max(thicknesses.values()) > _MAX_THICKNESS_RATIO * max(4, min(thicknesses.values())):
        objects = ", ".join(f"index.{index} ({pixels:.0f} px thick)" for index, pixels in sorted(thicknesses.items()))
        raise header.make_error(f"the palette labels several objects: {objects}; choose the wires with --matte-channel")
