"""Assigning the parts and channels of a multi-view EXR to their views."""

import re

from unwire.plates.image import Header, Part

_STEREO_VIEWS = ("left", "right")


def list_header_views(header: Header) -> tuple[str, ...]:
    """The views that `header` declares, the default view first. Empty for a file without views."""
    declared = (view for part in header.parts for view in (*part.multi_view, part.view) if view)
    return tuple(dict.fromkeys(declared)) or _infer_stereo_views(header)


def _infer_stereo_views(header: Header) -> tuple[str, ...]:
    """A file without view attributes is stereo if every RGB layer is named for an eye, and both eyes occur."""
    views = [
        _find_named_view(part, channel, _STEREO_VIEWS)
        for part in header.parts
        for channel in part.channels
        if channel.rpartition(".")[2].lower() in ("r", "red")
    ]
    return tuple(view for view in dict.fromkeys(views) if view) if set(views) == set(_STEREO_VIEWS) else ()


def _find_named_view(part: Part, channel: str, views: tuple[str, ...]) -> str | None:
    # OpenEXR puts the view before the last component (diffuse.right.R); some writers put it first.
    components = [*reversed(channel.split(".")[:-1]), *re.split(r"[._]", part.name)]
    return next((component for component in components if component in views), None)


def get_channel_view(part: Part, channel: str, views: tuple[str, ...]) -> str | None:
    """The element of `views` that `channel` belongs to: the first unless another is named. None if `views` is empty."""
    return part.view or _find_named_view(part, channel, views) or next(iter(views), None)


def remove_channel_view(name: str, view: str | None) -> str:
    """The dotted `name` without its `view` component: diffuse.right.R gives diffuse.R."""
    return ".".join(component for component in name.split(".") if component != view)


def remove_part_view(name: str, view: str | None) -> str:
    """The part `name` without `view`: rgba_right and rgba.right give rgba."""
    return re.sub(rf"^{re.escape(view)}(?:[._]|$)|[._]{re.escape(view)}(?=[._]|$)", "", name) if view else name
