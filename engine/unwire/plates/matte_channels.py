"""Which channels of an image file hold its matte."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Patch
from unwire.plates.file_properties import get_file_property
from unwire.plates.image import Header, translate_read_errors
from unwire.plates.layers import list_colour_layers
from unwire.plates.matte_noise import MIN_MATTE_VALUE, clean_matte, sample_matte
from unwire.plates.samples import threshold_samples, to_float
from unwire.plates.views import read_view_channels

_ALIASES = {"alpha": "a", "red": "r", "green": "g", "blue": "b", "luminance": "y"}
_DATA_NAMES = ("z", "zback", "depth", "motion", "forward", "backward", "disparityl", "disparityr", "n", "normal", "p")
_MAX_MESSAGE_LENGTH = 300


class ChannelSet(NamedTuple):
    """Channels of one part whose maximum is a matte. `name` selects them in `find_channels`."""

    name: str
    part: int
    channels: tuple[int, ...]


class Content(enum.Enum):
    EMPTY = enum.auto()
    SOLID = enum.auto()
    MATTE = enum.auto()
    PICTURE = enum.auto()


@dataclass(frozen=True)
class MatteLayer:
    """A layer that may hold a matte. `colour` is also a lone channel of any name other than alpha."""

    name: str
    alpha: ChannelSet | None
    colour: ChannelSet | None

    def get_channels(self, use_colour: bool) -> ChannelSet:
        channels = (self.colour or self.alpha) if use_colour else (self.alpha or self.colour)
        assert channels
        return channels


class Selection(NamedTuple):
    """The matte of a sequence. `layer_name` is None if the file has no other layer."""

    layer_name: str | None = None
    use_colour: bool = False


def read_maximum(header: Header, source: ChannelSet) -> Patch:
    """The greatest of the channels, in their own pixel type. An EXR's integers are IDs: any but 0 is solid."""
    patch = read_view_channels(header, source.part, source.channels)
    planes = np.moveaxis(patch.pixels, 2, 0)
    if header.format == "openexr" and planes.dtype == np.uint32:
        planes = (planes > 0).astype(np.float32)
    elif len(planes) > 1:
        planes = np.ascontiguousarray(planes)
        planes = to_float(planes) if planes.dtype == np.float16 else planes
    return Patch(planes[0] if len(planes) == 1 else np.maximum.reduce(planes), patch.x, patch.y)


def list_matte_layers(header: Header) -> list[MatteLayer]:
    """Every layer and lone channel, in file order. Depth and vectors are omitted unless there is nothing else."""
    pictures = {(layer.part, layer.channels[0]): layer.channels for layer in list_colour_layers(header)}
    layers, data_layers = list[MatteLayer](), list[MatteLayer]()
    # The further pages of other formats are thumbnails and the like.
    for part_index, part in enumerate(header.parts if header.format == "openexr" else header.parts[:1]):
        groups: dict[str, list[int]] = {}
        for index, channel in enumerate(part.channels):
            groups.setdefault(channel.rpartition(".")[0], []).append(index)
        qualifier = f"{part.name}." if part.name and len(header.parts) > 1 else ""
        for prefix, indices in groups.items():
            singles = {i: ChannelSet(qualifier + part.channels[i], part_index, (i,)) for i in indices}
            alpha = next((singles.pop(i) for i in indices if _normalise_name(part.channels[i]).endswith(".a")), None)
            colour, name = None, (qualifier + prefix).rstrip(".") or "rgb"
            if channels := next((pictures[part_index, i] for i in singles if (part_index, i) in pictures), None):
                members = [singles.pop(index) for index in channels]
                colour = members[0] if len(members) == 1 else ChannelSet(name, part_index, channels)
            colour_layers = [MatteLayer(name, alpha, colour)] if alpha or colour else []
            for layer in colour_layers + [MatteLayer(single.name, None, single) for single in singles.values()]:
                words = layer.get_channels(use_colour=False).name.lower().split(".")
                is_data = any(word in _DATA_NAMES or word.startswith("crypto") for word in words)
                (data_layers if is_data else layers).append(layer)
    return layers or data_layers


def find_channels(header: Header, names: str) -> list[ChannelSet]:
    """`names` is a channel or layer name, or several with commas between them."""
    if source := _find_channel(header, names):
        return [source]
    sources = []
    for name in map(str.strip, names.split(",")):
        layer_sources = (
            candidate.get_channels(use_colour=True) for candidate in list_matte_layers(header) if candidate.name == name
        )
        if not (source := _find_channel(header, name) or next(layer_sources, None)):
            available = ", ".join(channel for part in header.parts for channel in part.channels)
            raise header.make_error(f"no channel {name!r}; the matte has {available[:_MAX_MESSAGE_LENGTH]}")
        sources.append(source)
    return sources


def select_channels(headers: Iterable[Header], is_holdout: bool) -> Selection:
    """Decides for the whole sequence at the first frame that shows a matte: one with no wire is empty everywhere."""
    empty_alpha_header, image_header, fallback = None, None, Selection()
    for header in headers:
        layers = list_matte_layers(header)
        is_only_layer, main = len(layers) == 1, layers[0]
        has_rgb = bool(main.colour and len(main.colour.channels) > 1)
        if is_only_layer and not (main.alpha and main.colour) and not (is_holdout and has_rgb):
            return Selection()
        candidates = []
        for layer in layers:
            alpha = layer.alpha and _classify_content(header, layer.alpha)
            # Alpha is a matte even where it is soft all over.
            if layer.alpha and alpha in (Content.MATTE, Content.PICTURE):
                candidates.append((layer, False))
            elif layer.colour:
                colour = _classify_content(header, layer.colour)
                if alpha == Content.EMPTY and colour != Content.EMPTY:
                    empty_alpha_header = empty_alpha_header or header
                elif colour == Content.MATTE:
                    candidates.append((layer, True))
                elif colour == Content.PICTURE:
                    image_header = image_header or header
                elif is_only_layer and alpha == Content.SOLID:
                    fallback = Selection(use_colour=True)
        if candidates:
            _check_unambiguous(header, [layer.get_channels(use_colour) for layer, use_colour in candidates], is_holdout)
            layer, use_colour = candidates[0]
            return Selection(None if is_only_layer else layer.name, use_colour and layer.alpha is not None)
    if empty_alpha_header:
        raise _build_choice_error(
            empty_alpha_header, "alpha is empty on every frame, but the colour is not", is_holdout
        )
    if image_header:
        raise _build_choice_error(image_header, "the file holds a picture, and no frame shows a matte", is_holdout)
    return fallback


def get_selected_channels(header: Header, selection: Selection, is_holdout: bool) -> ChannelSet:
    layers = list_matte_layers(header)
    selected = [layer for layer in layers if len(layers) == 1 or selection.layer_name in (layer.name, None)]
    if not selected:
        raise _build_choice_error(header, f"the matte's layer {selection.layer_name!r} is missing", is_holdout)
    return selected[0].get_channels(selection.use_colour)


def check_other_layers(header: Header, selected: ChannelSet, is_holdout: bool) -> None:
    """Raises InputError if a layer other than that of `selected` shows a different matte on this frame."""
    others = []
    for layer in list_matte_layers(header):
        if selected not in (layer.alpha, layer.colour):
            alpha = layer.alpha and _classify_content(header, layer.alpha)
            if layer.alpha and alpha in (Content.MATTE, Content.PICTURE):
                others.append(layer.alpha)
            elif layer.colour and alpha != Content.EMPTY and _classify_content(header, layer.colour) == Content.MATTE:
                others.append(layer.colour)
    _check_unambiguous(header, [selected, *others], is_holdout)


def get_option_name(is_holdout: bool) -> str:
    return "--holdout-channel" if is_holdout else "--matte-channel"


def _check_unambiguous(header: Header, candidates: list[ChannelSet], is_holdout: bool) -> None:
    """Copies of one matte are a single candidate."""
    if len(candidates) == 1:
        return
    name = f"copies {header.parts[0].view} {[(source.part, source.channels) for source in candidates]}"
    with translate_read_errors(header.path, header.frame):
        are_copies = get_file_property(header.path, name, lambda: str(_are_copies(header, candidates))) == str(True)
    if not are_copies:
        names = ",".join(candidate.name for candidate in candidates)[:_MAX_MESSAGE_LENGTH]
        option = get_option_name(is_holdout)
        raise header.make_error(f"several channels hold mattes; choose one, or combine them: {option} {names}")


def _are_copies(header: Header, candidates: list[ChannelSet]) -> bool:
    first = read_maximum(header, candidates[0])
    for candidate in candidates[1:]:
        other = read_maximum(header, candidate)
        window = first.window.union_with(other.window)
        if not np.allclose(
            to_float(first.extract_window(window)), to_float(other.extract_window(window)), rtol=0, atol=MIN_MATTE_VALUE
        ):
            return False
    return True


def _build_choice_error(header: Header, cause: str, is_holdout: bool) -> InputError:
    sources = [source for layer in list_matte_layers(header) for source in (layer.colour, layer.alpha) if source]
    names = ", ".join(source.name for source in sources)[:_MAX_MESSAGE_LENGTH]
    return header.make_error(f"{cause}; choose with {get_option_name(is_holdout)} among {names}")


def _classify_content(header: Header, source: ChannelSet) -> Content:
    name = f"content {header.parts[source.part].view} {source.part} {source.channels}"
    with translate_read_errors(header.path, header.frame):
        return Content[get_file_property(header.path, name, lambda: _classify_pixels(header, source).name)]


def _classify_pixels(header: Header, source: ChannelSet) -> Content:
    display = header.parts[source.part].geometry.display
    matte = clean_matte(read_maximum(header, source), display, has_ringing=header.has_ringing)
    if not threshold_samples(matte.pixels, MIN_MATTE_VALUE).any():
        return Content.EMPTY
    if matte.window.intersect_with(display) == display and threshold_samples(matte.pixels, 0.9).all():
        return Content.SOLID
    samples, _ = sample_matte(matte, display)
    is_binary = (np.abs(samples) <= MIN_MATTE_VALUE) | (np.abs(samples - 1) <= MIN_MATTE_VALUE)
    return Content.PICTURE if is_binary.mean() < 0.4 else Content.MATTE


def _normalise_name(name: str) -> str:
    layer, _, channel = name.strip().lower().rpartition(".")
    return f"{'' if layer in ('rgb', 'rgba') else layer}.{_ALIASES.get(channel, channel)}"


def _find_channel(header: Header, requested: str) -> ChannelSet | None:
    """Takes a channel's name as stored, after its part's name, or as Nuke shows it (rgba.alpha)."""
    sources = [
        ChannelSet(name, part_index, (index,))
        for part_index, part in enumerate(header.parts)
        for index, channel in enumerate(part.channels)
        for name in (channel, f"{part.name}.{channel}")
    ]
    matches = [source for source in sources if source.name == requested]
    matches += [source for source in sources if _normalise_name(source.name) == _normalise_name(requested)]
    return matches[0] if matches else None
