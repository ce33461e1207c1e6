"""The deliveries of a shot: one for each view."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from unwire.plates.view_patterns import has_view_token, substitute_view
from unwire.qc.delivery import Delivery
from unwire.render.shot_loader import PathName
from unwire.render.views import check_view_output, split_views
from unwire.shot import Shot


def open_deliveries(
    shot: Shot, result: PathName, frames: Iterable[int] | None = None, *, check_staleness: bool = False
) -> list[Delivery]:
    """Return a delivery for each view, the main view first. Raise InputError where a render of `shot` would."""
    split = split_views(replace(shot, output=None))
    requested = None if frames is None else list(frames)
    check_view_output(Path(result), shot.plate, [view.name for view in split.views if view.name])
    deliveries = [
        Delivery(view, substitute_view(result, view.token), requested, check_staleness) for view in split.views
    ]
    all_frames = sorted({frame for delivery in deliveries for frame in delivery.frames})
    for delivery in deliveries:
        delivery.plate.require_frames(all_frames)
        delivery.all_views = deliveries
        delivery.skipped_views = split.skipped
        if not has_view_token(shot.plate):
            delivery.file_views = deliveries
    return deliveries


def format_view_pattern(name: PathName, resolved: object) -> Path:
    """Return the pattern for all views: `name` if it has a view token, otherwise the `resolved` sequence."""
    return Path(name).expanduser() if has_view_token(name) else Path(str(resolved))
