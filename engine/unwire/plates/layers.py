"""Selects the colour layer among a file's parts and channels."""

from dataclasses import dataclass

from unwire.errors import InputError
from unwire.plates.image import Header
from unwire.plates.view_names import get_channel_view, list_header_views, remove_channel_view, remove_part_view

_RGB_NAMES = (("r", "g", "b"), ("red", "green", "blue"))
_MAIN_LAYERS = {"", "rgb", "rgba", "beauty", "main", "color", "colour", "combined"}
_DATA_CHANNELS = {"a", "alpha", "z", "depth"}


@dataclass(frozen=True)
class Layer:
    """Three channels of one part, or one for a luminance-only image. Any of `names` selects it.

    `alpha` is the index of its alpha channel in the part. `base_name` is its name without that of its `view`.
    """

    part: int
    channels: tuple[int, ...]
    names: tuple[str, ...]
    alpha: int | None = None
    view: str | None = None
    base_name: str = ""

    @property
    def name(self) -> str:
        return self.names[0] if self.names else "rgb"


def list_colour_layers(header: Header) -> list[Layer]:
    """Return the RGB layers and then the greyscale layers, each in file order."""
    colour, grey = [], []
    views = list_header_views(header)
    for part_index, part in enumerate(header.parts):
        groups: dict[str, dict[str, int]] = {}
        for index, channel in enumerate(part.channels):
            if header.format != "openexr" or part.types[index] != "uint":
                prefix, _, suffix = channel.rpartition(".")
                groups.setdefault(prefix, {})[suffix.lower()] = index
        for prefix, group in groups.items():
            names = tuple(name for name in (prefix, part.name) if name)
            view = get_channel_view(part, f"{prefix}.R", views)
            base_name = remove_channel_view(prefix, view) or remove_part_view(part.name, view)
            names += (f"{part.name}.{prefix}",) if prefix and part.name else ()
            details = names, group.get("a", group.get("alpha")), view, base_name
            rgb_names = next((rgb_names for rgb_names in _RGB_NAMES if set(rgb_names) <= group.keys()), None)
            image_channels = group.keys() - _DATA_CHANNELS
            if rgb_names or (not prefix and group.keys() - {"a"} == {"x", "y", "z"}):
                colour.append(Layer(part_index, tuple(group[name] for name in rgb_names or "xyz"), *details))
            elif not prefix and {"ry", "by"} & image_channels:
                raise header.make_error("luminance-chroma EXR is not supported; convert it to RGB first")
            elif "y" in image_channels and "x" not in image_channels:
                grey.append(Layer(part_index, (group["y"],), *details))
            elif not prefix and len(image_channels) == 1:
                grey.append(Layer(part_index, (group[image_channels.pop()],), *details))
    return colour + grey


def find_layer(header: Header, requested: str | None = None) -> Layer:
    """Return the part or layer named `requested`, or the main layer of the view so named or of the default view.

    Raises InputError if there is no match or the main layer is ambiguous.
    """
    layers = list_colour_layers(header)
    if not layers:
        channels = ", ".join(channel for part in header.parts for channel in part.channels)
        raise header.make_error(f"no colour or luminance channels among {channels[:200]}")
    views = [view for view in list_header_views(header) if any(layer.view == view for layer in layers)]
    choices = ", ".join(dict.fromkeys([*(layer.name for layer in layers), *views]))
    if requested is not None and requested not in views:
        matches = [layer for layer in layers if layer.name == requested]
        matches = matches or [layer for layer in layers if requested in layer.names]
        matches = matches or [layer for layer in layers if layer.view and layer.base_name == requested]
        if not matches:
            raise header.make_error(f"no part or layer called {requested!r}; it has {choices}")
        return matches[0]
    if views:
        layers = [layer for layer in layers if layer.view == (requested or views[0])]
    candidates = [layer for layer in layers if len(layer.channels) == len(layers[0].channels)]
    main = [layer for layer in candidates if layer.base_name.rpartition(".")[2].lower() in _MAIN_LAYERS]
    unprefixed = [layer for layer in candidates if "." not in header.parts[layer.part].channels[layer.channels[0]]]
    if not (main or unprefixed) and len(candidates) > 1:
        raise header.make_error(f"the main layer is ambiguous; choose one of {choices} with --layer")
    return (main or unprefixed or candidates)[0]


def find_view_layers(header: Header, requested: str | None = None) -> dict[str, str]:
    """For each view that has the `requested` layer, a name by which `find_layer` selects it there.

    The view of `find_layer(header, requested)` is first. Empty for a file without views.
    """
    selected = find_layer(header, requested)
    layers = list_colour_layers(header)
    if selected.view is None:
        return {}
    views = dict.fromkeys(layer.view for layer in (selected, *layers) if layer.view)
    if requested is None or selected == _try_find_layer(header, selected.view):
        return {view: view for view in views}
    layer_names = {}
    for layer in (selected, *layers):
        if layer.view and layer.view not in layer_names and layer.base_name == selected.base_name:
            names = (name for name in (layer.name, *layer.names) if _try_find_layer(header, name) == layer)
            if (name := next(names, None)) is None:
                raise header.make_error(f"layer {layer.name!r} of view {layer.view!r} has no name of its own")
            layer_names[layer.view] = name
    return layer_names


def _try_find_layer(header: Header, name: str) -> Layer | None:
    try:
        return find_layer(header, name)
    except InputError:
        return None
