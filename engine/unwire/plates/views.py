"""Reading one view of a multi-view EXR as if it were a file of its own."""

from dataclasses import dataclass, replace
from pathlib import Path

from unwire.imaging.window import Patch
from unwire.plates.image import Header, read_channels, read_header
from unwire.plates.view_names import get_channel_view, list_header_views, remove_channel_view, remove_part_view


@dataclass(frozen=True, kw_only=True)
class ViewHeader(Header):
    """`source_indices` holds, for each part, its index in `source` and the indices of its channels there."""

    source: Header
    source_indices: tuple[tuple[int, tuple[int, ...]], ...]


def read_view_header(path: Path, frame: int | None, view: str | None) -> Header:
    """The header of `path` restricted to `view`, whose name is removed from parts and channels.

    With `view` None it is the complete header. Raises InputError if the file has no channel in `view`.
    """
    header = read_header(path, frame)
    if view is None:
        return header
    views, parts, source_indices = list_header_views(header), [], []
    for part_index, part in enumerate(header.parts):
        indices = tuple(i for i, channel in enumerate(part.channels) if get_channel_view(part, channel, views) == view)
        if indices:
            channels = tuple(remove_channel_view(part.channels[index], view) for index in indices)
            types, name = tuple(part.types[index] for index in indices), remove_part_view(part.name, view)
            parts.append(replace(part, name=name, channels=channels, types=types, view=view, multi_view=()))
            source_indices.append((part_index, indices))
    if not parts:
        raise header.make_error(
            f"no channel belongs to view {view!r}; the file's views are: {', '.join(views) or 'none'}"
        )
    return ViewHeader(**vars(replace(header, parts=tuple(parts))), source=header, source_indices=tuple(source_indices))


def read_view_channels(header: Header, part: int, channels: tuple[int, ...]) -> Patch:
    """`read_channels` for a `header` from `read_view_header`."""
    if not isinstance(header, ViewHeader):
        return read_channels(header, part, channels)
    part_index, indices = header.source_indices[part]
    return read_channels(header.source, part_index, tuple(indices[channel] for channel in channels))
