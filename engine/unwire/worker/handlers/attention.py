"""Handlers that explain a repair: its sources and its worst spots. Positions are relative to the display window."""

import contextlib
from typing import Any

from unwire.client.protocol import Message
from unwire.errors import InputError
from unwire.imaging.window import Window
from unwire.render.pixel_sources import find_spot_sources, outline_sources
from unwire.render.spots import find_worst_spots, rank_spots
from unwire.render.views import list_plate_views
from unwire.render.worst_spots import ShotSpots, list_worst_spots
from unwire.worker.request_context import RequestContext
from unwire.worker.viewport import to_display_window


def get_attention(context: RequestContext, frame: int) -> Message:
    """Return each tile's stack, in the format of `unwire.render.attention`, and the "outlines" of the holes.

    An outline is a closed list of [x, y, index in `pixel_sources.SOURCE_KINDS`].
    """
    preview = context.state.get_preview(context.shot, frame, context.is_cancelled)
    geometry = preview.plate_image.geometry
    origin = geometry.display.x, geometry.display.y, 0

    def serialize_record(record: Any) -> Message:
        return vars(record) | {"window": to_display_window(record.window, geometry)}

    return {
        "tiles": [
            serialize_record(tile) | {"stack": [serialize_record(source) for source in tile.stack]}
            for tile in preview.tiles
        ],
        "outlines": [(outline - origin).tolist() for repair in preview.repairs for outline in outline_sources(repair)],
    }


def get_spot_sources(context: RequestContext, frame: int, x: float, y: float, radius: float) -> Message:
    """Return the fields of `SpotSources` for the repaired pixel nearest to `x`, `y`, or nothing if none is in `radius`.

    "excluded" lists each frame that an override excludes at that pixel, with the override's name.
    """
    preview = context.state.get_preview(context.shot, frame, context.is_cancelled)
    display = preview.plate_image.geometry.display
    origin = complex(display.x, display.y)
    if (spot := find_spot_sources(preview.repairs, complex(x, y) + origin, radius)) is None:
        return {}

    def to_display_point(position: complex) -> tuple[float, float]:
        return (position - origin).real, (position - origin).imag

    row, column = int(spot.position.imag // 1), int(spot.position.real // 1)
    return {
        "spot": spot._asdict()
        | {"position": to_display_point(spot.position), "samples": list(map(to_display_point, spot.samples))},
        "excluded": [
            (excluded_frame, override.name)
            for override, matte in context.state.draw_overrides(context.shot, frame)
            if matte.extract_window(Window(column, row, 1, 1)).any()
            for excluded_frame in override.excluded_references
        ],
    }


def list_spots(context: RequestContext, frame: int) -> Message:
    """Return the main view's ranked "spots", as [frame, window, error], and the count of frames that were not ranked.

    Up-to-date frames record their spots. Of the others, only `frame` is repaired to find them.
    """
    shot = context.shot
    frames = [other for other in context.plate.frames if other in shot.frames]
    spots, missing_frames = ShotSpots([], frames)
    # A shot that cannot render, for example where a wire is lost, can still be previewed.
    with contextlib.suppress(InputError):
        spots, missing_frames = list_worst_spots(shot, get_network=lambda: context.state.previewer.get_network(shot))
    main_view = next(iter(list_plate_views(shot)), None)
    spots = [spot._replace(view=None) for spot in spots if spot.view in (None, main_view)]
    if frame in missing_frames:
        errors = context.state.get_preview(shot, frame, context.is_cancelled).errors
        spots = rank_spots([*spots, *find_worst_spots(errors, frame)])
    geometry = context.plate.read_geometry(frame)
    return {
        "spots": [(spot.frame, to_display_window(spot.window, geometry), spot.error) for spot in spots],
        "unranked": len(set(missing_frames) - {frame}),
    }
