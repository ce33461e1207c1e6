"""Proposes the wires of a shot, tracked and ranked, for both the command line and the panel."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from unwire.concurrency import get_core_count, open_thread_pool
from unwire.errors import InputError
from unwire.plates.plate import Plate
from unwire.roto.tracking.background_motion import BackgroundFlow, RelativeMotion
from unwire.roto.tracking.claims import Claims, measure_overlap
from unwire.roto.tracking.corridor import Band, FrameMaps, segment_frame
from unwire.roto.tracking.detection import detect_lines
from unwire.roto.tracking.job import Progress
from unwire.roto.tracking.marked_wires import MarkedWires
from unwire.roto.tracking.merging import add_wires
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.outline import NO_MARGINS
from unwire.roto.tracking.ranking import LineFeatures, Rank, rank_track, score_line
from unwire.roto.tracking.run import Anchor, Run
from unwire.roto.tracking.scan import Scan, read_scans
from unwire.roto.tracking.solution import Estimate, build_tracked_keys
from unwire.roto.tracking.span import get_cut_range
from unwire.shot import FrameRange, Key, Shot, Spline, Wire

CONFIDENT_SCORE = 0.5
MIN_PROPOSAL_SCORE = 0.3
# New wires are detected on one frame in this many, and then tracked in both directions.
DETECTION_INTERVAL = 6
# A line is tracked if it has this score on one frame, and abandoned if its track falls below it.
_MIN_TRACKING_SCORE = 0.08
# The number of lines that are tracked at once, not counting confident ones.
_MAX_DOUBTFUL_TRACKS = 4


@dataclass(frozen=True)
class Proposal:
    wire: Wire
    score: float
    reason: str
    frame: int
    """The frame of the wire's key, on which it is clearest."""

    @property
    def is_confident(self) -> bool:
        return self.score >= CONFIDENT_SCORE


@dataclass(eq=False)
class _Track:
    """A line that was detected on `frame`, with its forward run and then its backward run."""

    frame: int
    start: Observation
    take: list[int]
    runs: list[Run] = field(default_factory=list)
    features: list[LineFeatures] = field(default_factory=list)  # one for each observation
    motions: list[RelativeMotion] = field(default_factory=list)
    step_count: int = 1

    def compute_rank(self) -> Rank:
        features, motions = self.features[:: 1 + len(self.features) // 32], self.motions[:: 1 + len(self.motions) // 32]
        return rank_track(features, motions, len(self.features) / self.step_count, self.step_count == 1)

    def merge_runs(self) -> dict[int, Estimate]:
        estimates = {frame: estimate for run in self.runs for frame, estimate in run.estimates.items()}
        return dict(sorted(estimates.items()))


class WireFinder:
    """Iterate once to search `frames`, by default the shot's range. `list_proposals` also works after an early stop.

    All lines are tracked together, frame by frame, and each avoids the lines of those that rank above it.
    """

    def __init__(
        self,
        shot: Shot,
        plate: Plate,
        frames: FrameRange | None = None,
        view: str | None = None,
        thread_count: int | None = None,
    ) -> None:
        self._shot, self._plate, self._view = shot, plate, view
        self._thread_count = get_core_count(thread_count)
        requested = frames or shot.frames
        selected = [frame for frame in plate.frames if frame in requested]
        if not selected:
            raise InputError(f"the range {requested} holds no frames of the plate", str(plate.sequence))
        self._frames = plate.require_frames(plate.get_frame_span(selected[0], selected[-1]))
        wires = [wire for wire in shot.wires if wire.view in (None, view)]
        self._claims, self._marked = Claims(wires), MarkedWires(wires, plate, view)
        self._tracks: list[_Track] = []

    def __iter__(self) -> Iterator[Progress]:
        done, total = 0, 2 * len(self._frames)
        with open_thread_pool(self._thread_count) as pool:
            for _, group in groupby(self._frames, lambda frame: get_cut_range(frame, self._shot.settings.cuts)):
                take = list(group)
                for frame in self._search_take(take, pool):
                    done += 1
                    yield Progress(frame, 0.0, done, total)

    def list_proposals(self) -> list[Proposal]:
        """Return the proposals in descending order of score, without those that are already marked."""
        ranked = sorted(((track.compute_rank(), track) for track in self._tracks), key=lambda item: -item[0].score)
        proposals: list[Proposal] = []
        accepted: list[dict[int, Estimate]] = []
        shot = self._shot
        for rank, track in ranked:
            estimates = track.merge_runs() if rank.score >= MIN_PROPOSAL_SCORE else {}
            if estimates and not self._is_duplicate(estimates, accepted):
                accepted.append(estimates)
                proposals.append(self._build_proposal(shot.free_name(), rank, estimates))
                shot = shot.with_wire(proposals[-1].wire)
        return proposals

    def _search_take(self, take: list[int], pool: Executor) -> Iterator[int]:
        """Yield each frame of `take` twice: in the forward pass that detects lines, and in the backward pass."""
        active: list[_Track] = []
        previous = None
        with contextlib.closing(read_scans(self._plate, take)) as scans:
            for index, (frame, scan) in enumerate(scans):
                is_detecting = index % DETECTION_INTERVAL == 0 or frame == take[-1]
                frame_maps = segment_frame(scan, thread_count=self._thread_count) if is_detecting else None
                if previous is not None:
                    active = self._advance_tracks(active, frame, scan, previous, frame_maps, pool)
                if frame_maps is not None:
                    active += self._start_tracks(active, frame, scan, frame_maps, take)
                previous = scan
                yield frame
        pending = [track for track in self._tracks if track.take is take and track.frame > take[0]]
        pending = [track for track in pending if track.compute_rank().score >= MIN_PROPOSAL_SCORE / 2]
        last_frame = max((track.frame for track in pending), default=take[0] - 1)
        route = [frame for frame in reversed(take) if frame <= last_frame]
        yield from reversed(take[len(route) :])
        active = []
        with contextlib.closing(read_scans(self._plate, route)) as scans:
            for frame, scan in scans:
                if previous is not None:
                    active = self._advance_tracks(active, frame, scan, previous, None, pool)
                for track in (track for track in pending if track.frame == frame):
                    track.runs.append(Run(frame, scan, Anchor(track.start, NO_MARGINS)))
                    active.append(track)
                previous = scan
                yield frame

    def _start_tracks(
        self, active: list[_Track], frame: int, scan: Scan, frame_maps: FrameMaps, take: list[int]
    ) -> list[_Track]:
        observed = [track.runs[-1].best for track in active if not track.runs[-1].best.hidden_count]
        known = [Band(best.motion.last.line.points[::4], best.motion.last.width + 2) for best in observed]
        observations = detect_lines(scan, frame_maps, known + self._claims.list_bands(frame))
        coverages = self._marked.measure_coverage(frame, [observation.sample_points() for observation in observations])
        doubtful_count = sum(track.compute_rank().score < CONFIDENT_SCORE for track in active)
        tracks = []
        for observation, coverage in zip(observations, coverages, strict=True):
            score = score_line(observation)
            if coverage > 0.6 or score < _MIN_TRACKING_SCORE:
                continue
            if score >= MIN_PROPOSAL_SCORE or doubtful_count < _MAX_DOUBTFUL_TRACKS:
                doubtful_count += score < CONFIDENT_SCORE
                run = Run(frame, scan, Anchor(observation, NO_MARGINS), frame_maps)
                tracks.append(_Track(frame, observation, take, [run], [LineFeatures.from_observation(observation)]))
        self._tracks += tracks
        return tracks

    def _advance_tracks(
        self, tracks: list[_Track], frame: int, scan: Scan, previous: Scan, frame_maps: FrameMaps | None, pool: Executor
    ) -> list[_Track]:
        """Advance the latest run of each of `tracks` to `frame`, and return those that continue."""
        if not tracks:
            return []
        tracks = sorted(tracks, key=lambda track: -track.compute_rank().score)
        flow = BackgroundFlow(previous, scan)
        marked = self._claims.list_bands(frame)
        predicted = [track.runs[-1].predict_band() for track in tracks]

        def advance_track(index: int) -> None:
            track, run = tracks[index], tracks[index].runs[-1]
            run.track_frame(frame, scan, previous, marked + [band for band in predicted[:index] if band], frame_maps)
            best = run.best
            if run.cut_frame is None and not best.has_left:
                track.step_count += 1
                if not best.hidden_count:
                    track.features.append(LineFeatures.from_observation(best.motion.last))
                    if best.parent is not None and not best.parent.hidden_count:
                        track.motions.append(flow.measure_motion(best.parent.motion.last, best.motion.last))

        list(pool.map(advance_track, range(len(tracks))))
        continuing = []
        for track in tracks:
            run, score = track.runs[-1], track.compute_rank().score
            # Searching for a hidden line is slow, so only a confident one is waited for.
            is_abandoned = score < CONFIDENT_SCORE and run.best.hidden_count > DETECTION_INTERVAL
            if track.step_count > 3 and score < _MIN_TRACKING_SCORE:
                self._tracks.remove(track)
            elif not (run.is_stopped or is_abandoned):
                continuing.append(track)
        return continuing

    def _is_duplicate(self, estimates: dict[int, Estimate], accepted: Sequence[dict[int, Estimate]]) -> bool:
        """Return whether marks and higher-ranked proposals cover most of the track."""
        observed = [(frame, item.observation) for frame, item in estimates.items() if item.observation is not None]
        overlaps = []
        for frame, observation in observed[:: 1 + len(observed) // 12]:
            points = observation.sample_points()
            outlines = [other[frame].outline for other in accepted if frame in other]
            bands = [Band(outline.points, float(outline.widths.mean()) / 2) for outline in outlines]
            overlaps.append(measure_overlap(points, bands) + self._marked.measure_coverage(frame, [points])[0])
        return bool(np.mean(overlaps) > 0.6)

    def _build_proposal(self, name: str, rank: Rank, estimates: dict[int, Estimate]) -> Proposal:
        key_frame = max(estimates, key=lambda frame: _measure_clarity(estimates[frame]))
        aspect = self._plate.read_geometry(key_frame).pixel_aspect
        key = Key(key_frame, estimates[key_frame].outline.to_key_points(aspect))
        tracked = build_tracked_keys(estimates, aspect, self._shot.settings.shutter)
        # An end of the lifetime stays open where the track reaches the end of the shot.
        first, last = min(estimates), max(estimates)
        has_earlier, has_later = (
            frame in self._plate and frame in self._shot.frames for frame in (first - 1, last + 1)
        )
        lifetime = FrameRange(first if has_earlier else None, last if has_later else None)
        spline = Spline((key,), tuple(other for other in tracked if other.frame != key_frame))
        return Proposal(
            Wire(name, spline, lifetime=lifetime, view=self._view), round(rank.score, 2), rank.reason, key_frame
        )


def add_proposals(shot: Shot, proposals: Sequence[Proposal]) -> Shot:
    """Return `shot` with the wires of `proposals` appended. A wire whose name is taken gets a free one."""
    return add_wires(shot, [proposal.wire for proposal in proposals])


def _measure_clarity(estimate: Estimate) -> float:
    return estimate.confidence * estimate.observation.visible_length if estimate.observation else -1.0
