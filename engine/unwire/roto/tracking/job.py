"""Tracks one wire of a shot, for both the command line and the panel."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from unwire.errors import InputError
from unwire.plates.plate import Plate
from unwire.roto.tracking.anchors import create_key, find_anchor
from unwire.roto.tracking.claims import Claims
from unwire.roto.tracking.corridor import FrameMaps
from unwire.roto.tracking.merging import TrackSegment, merge_track
from unwire.roto.tracking.report import Report
from unwire.roto.tracking.request import Request, require_spline
from unwire.roto.tracking.run import Anchor, Run
from unwire.roto.tracking.scan import Scan, read_scan, read_scans
from unwire.roto.tracking.solution import build_tracked_keys, compute_confidence
from unwire.roto.tracking.span import Span, get_cut_range, plan_spans
from unwire.shot import FrameRange, Frames, Key, Shot, Spline, TrackedKey, Wire, is_lost
from unwire.shot.frames import combine_ranges, intersect_ranges


class Progress(NamedTuple):
    """Reported for each frame. `done` reaches `total` even if the wire is lost."""

    frame: int
    confidence: float
    done: int
    total: int


class Tracking:
    """The constructor validates the request and snaps its points into `key`, or raises InputError.

    Iterate once to track. After an early stop, `applied` and `report` cover the frames tracked so far. The wire
    avoids the lines of the shot's other wires in the same `view`, by default that of the requested wire.
    """

    def __init__(self, shot: Shot, plate: Plate, request: Request, *, view: str | None = None) -> None:
        self.shot, self.plate, self.request = shot, plate, request
        existing = request.get_existing_wire(shot)
        key_frame = request.frame
        self._keys = {key.frame: key for key in require_spline(existing).keys} if existing else {}
        self._anchors: dict[int, Anchor | None] = {}
        self._frame_maps: dict[int, FrameMaps] = {}
        views = (None, view or (existing.view if existing else None))
        self._claims = Claims([wire for wire in shot.wires if wire is not existing and wire.view in views])
        default_lifetime = existing.lifetime if existing else get_cut_range(key_frame or 0, shot.settings.cuts)
        self._lifetime = lifetime = request.lifetime or default_lifetime
        requested = request.frames or shot.frames
        if key_frame is not None:
            plate.require_frames([key_frame])
            for label, frames in (("the wire's lifetime", lifetime), ("the range to track", requested)):
                if key_frame not in frames:
                    raise InputError(f"outside {label}, {frames}", frame=key_frame)
        self._aspect = plate.read_geometry(plate.frames[0] if key_frame is None else key_frame).pixel_aspect
        self.key = None if request.points is None or key_frame is None else self._create_key(key_frame, request.points)
        name = request.name or shot.free_name()
        self._original = self.wire = existing or Wire(name, Spline(tuple(self._keys.values())), lifetime=lifetime)
        keys = [frame for frame in self._keys if frame in plate]
        if not keys:
            raise InputError(f'wire "{self.wire.name}" has no key on the plate to track from; give it --points')
        pending = [frame for frame in plate.frames if frame in requested and frame in lifetime]
        # The wire need not be on the plate in a gap of its lifetime, so no run crosses one.
        gaps = [span.last + 1 for span in lifetime.ranges[:-1] if span.last is not None]
        cuts = [*shot.settings.cuts, *gaps, *(span.first for span in lifetime.ranges[1:] if span.first is not None)]
        self._spans = plan_spans(pending, keys, key_frame, request.direction, cuts)
        plate.require_frames(
            sorted({frame for span in self._spans for key in span.keys for frame in span.get_route(key)})
        )

    def __iter__(self) -> Iterator[Progress]:
        done, total = 0, sum(len(span.get_route(key)) for span in self._spans for key in span.keys)
        for span in self._spans:
            for key in span.keys:
                route, count = span.get_route(key), done
                for count, (frame, confidence) in enumerate(self._track_route(span, key), done + 1):
                    yield Progress(frame, confidence, count, total)
                done += len(route)
                if count < done:
                    yield Progress(route[-1], 0.0, done, total)
            span.finished = True

    def applied(self, shot: Shot) -> Shot:
        """Return `shot`, which may have been edited during tracking, with the result. Also updates `self.wire`."""
        lifetime = self._limit_lifetime()
        segments = [TrackSegment(span.keys[0], self._build_tracked_keys(span, lifetime)) for span in self._spans]
        is_new = self.request.wire is None
        new_lifetime = self.request.lifetime or (None if lifetime == self._lifetime else lifetime)
        shot, self.wire = merge_track(shot, self._original, is_new, self._extend_key(), segments, new_lifetime)
        return shot

    def report(self) -> Report:
        """Return the report. Call `applied` first."""
        estimates = {frame: estimate for span in self._spans for frame, estimate in span.merge_runs().items()}
        confidences = {frame: estimate.confidence for frame, estimate in estimates.items() if not estimate.off_frame}
        if self.key is not None and (anchor := self._anchors[self.key.frame]):
            confidences[self.key.frame] = compute_confidence(anchor.observation)
        requested = self.request.frames or self.shot.frames
        lifetime = self._limit_lifetime()
        required = {frame for frame in self.plate.frames if frame in requested and frame in lifetime}
        stops = [stop for span in self._spans if (stop := span.find_stop(required))]
        lost = {frame for stop in stops for frame in stop.lost}
        others = (f for f in self.plate.frames if f in self.shot.frames and f in self.wire.lifetime and f not in lost)
        untracked = [frame for frame in others if is_lost(require_spline(self.wire), frame)]
        off_frame = [frame for frame, estimate in estimates.items() if estimate.off_frame]
        cuts = [lifetime.first] if lifetime.first is not None and lifetime.first != self._lifetime.first else []
        cuts += [lifetime.last + 1] if lifetime.last is not None and lifetime.last != self._lifetime.last else []
        return Report(self.wire.name, dict(sorted(confidences.items())), off_frame, stops, untracked, cuts)

    def _track_route(self, span: Span, key: int) -> Iterator[tuple[int, float]]:
        """Add the run from `key` to `span`, and yield each frame with its provisional confidence."""
        with contextlib.closing(read_scans(self.plate, [key, *span.get_route(key)])) as scans:
            previous = next(scans)[1]
            if (anchor := self._get_anchor(key, previous)) is None:
                return
            claims = self._claims.exclude_line(key, anchor.observation.sample_points())
            span.runs.append(run := Run(key, previous, anchor, self._frame_maps.get(key)))
            for frame, scan in scans:
                run.track_frame(frame, scan, previous, claims.list_bands(frame))
                if run.is_stopped:
                    return
                yield frame, run.confidence
                previous = scan

    def _limit_lifetime(self) -> Frames:
        """Return the wire's lifetime, ended at the cuts found beyond its outer keys unless the request sets it."""
        take = FrameRange()
        for run in (run for span in self._spans for run in span.runs):
            if run.cut_frame is not None and self.request.lifetime is None:
                if run.cut_frame > max(self._keys):
                    take = replace(take, last=run.cut_frame - 1)
                elif run.cut_frame < min(self._keys):
                    take = replace(take, first=run.cut_frame + 1)
        return combine_ranges(intersect_ranges(self._lifetime, take))

    def _extend_key(self) -> Key | None:
        """Return the new key, extended to the ends that the other frames show."""
        key, request = self.key, self.request
        runs = [run for span in self._spans for run in span.runs if key is not None and run.frame == key.frame]
        if key is None or not (runs and request.snap and request.extend):
            return key
        outline = runs[0].anchor.outline
        for run in runs:
            outline = outline.extend_over(run.estimates[key.frame].outline)
        return replace(key, points=outline.to_key_points(self._aspect, request.width, key.points[0].feather))

    def _create_key(self, frame: int, clicks: Sequence[tuple[float, float]]) -> Key:
        scan = read_scan(self.plate, frame)
        try:
            points, self._anchors[frame], self._frame_maps[frame] = create_key(
                scan, clicks, self.request, self._aspect, self._claims.list_bands(frame)
            )
        except InputError as error:
            error.frame = frame
            raise
        feather = self._get_feather([min(self._keys, key=lambda key: abs(key - frame))] if self._keys else [])
        self._keys[frame] = Key(frame, tuple(replace(point, feather=feather) for point in points))
        return self._keys[frame]

    def _get_anchor(self, frame: int, scan: Scan) -> Anchor | None:
        if frame not in self._anchors:
            self._anchors[frame] = find_anchor(scan, self._keys[frame].points, self._aspect, self.request.width_hint)
        return self._anchors[frame]

    def _get_feather(self, keys: list[int]) -> float:
        """Return the maximum feather of the artist's keys on the frames `keys`, which new keys inherit."""
        return max([0.0, *(point.feather for frame in keys for point in self._keys[frame].points)])

    def _build_tracked_keys(self, span: Span, lifetime: Frames) -> dict[int, TrackedKey | None]:
        shutter, feather = self.shot.settings.shutter, self._get_feather(span.keys)
        keys = build_tracked_keys(span.merge_runs(), self._aspect, shutter, self.request.width, feather)
        # Frames that an unfinished span has not reached are left unchanged.
        lost = dict.fromkeys(frame for frame in span.frames if span.finished and frame in lifetime)
        return lost | {key.frame: key for key in keys}
