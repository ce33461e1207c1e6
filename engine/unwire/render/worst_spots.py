"""Ranking the worst spots of a whole shot, from the records in its rendered frames."""

from collections.abc import Iterable
from typing import NamedTuple

from unwire.render.job import RenderOptions
from unwire.render.repair_inputs import NetworkGetter
from unwire.render.shot_job import ShotJob
from unwire.render.spots import Spot, parse_spots, rank_spots
from unwire.shot import Shot


class ShotSpots(NamedTuple):
    """`spots` are ranked, the worst first. `missing_frames` have none, because they are unrendered or stale."""

    spots: list[Spot]
    missing_frames: list[int]


def list_worst_spots(
    shot: Shot, frames: Iterable[int] | None = None, get_network: NetworkGetter | None = None
) -> ShotSpots:
    """Return the spots of the current output frames. No frame is repaired. Raises InputError as a render would."""
    job = ShotJob(shot, RenderOptions(frames=frames, device="cpu"), get_network=get_network)
    spots: list[Spot] = []
    missing_frames = []
    for frame in job.frames:
        job.move_to(frame)
        records = [parse_spots(writer.read_current_metadata(frame), frame) for writer in job.writers]
        spots += [spot for record in records for spot in record or ()]
        if None in records:
            missing_frames.append(frame)
    return ShotSpots(rank_spots(spots), missing_frames)
