"""Following a defect from frame to frame, and deciding weak evidence by the frames around it."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter

from unwire.imaging.window import Window
from unwire.qc.causes import CAUSES
from unwire.qc.findings import Finding, FrameResult

_MAX_FRAME_GAP = 4
_MOTION_FRACTION, _MIN_MOTION = 0.025, 24
"""How far a defect may move in a frame: a fraction of the image's longer side, and at least this many pixels."""
_MIN_CONFIRMED_FRACTION = 0.35
_MIN_ISOLATED_STREAK_STRENGTH = 2
_SUPPORT_RADIUS = 3  # frames


def link_findings(findings: Iterable[Finding], display: Window) -> list[list[Finding]]:
    """Return tracks of findings of one kind that are close in position and time, each in frame order."""
    max_motion = max(_MIN_MOTION, _MOTION_FRACTION * max(display.width, display.height))
    tracks: list[list[Finding]] = []
    open_tracks: list[list[Finding]] = []
    for frame, frame_findings in groupby(sorted(findings, key=attrgetter("frame")), attrgetter("frame")):
        pending = dict(enumerate(frame_findings))
        # The findings of a pass/fail check are one defect, wherever and whenever they are.
        open_tracks = [x for x in open_tracks if frame - x[-1].frame <= _MAX_FRAME_GAP or x[-1].strength is None]
        pairs = sorted(
            (_measure_distance(track[-1], finding) / min(2, frame - track[-1].frame), index, track_index)
            for index, finding in pending.items()
            for track_index, track in enumerate(open_tracks)
            if _get_kind(track[-1]) == _get_kind(finding)
        )
        for distance, index, track_index in pairs:
            if distance <= max_motion and index in pending and open_tracks[track_index][-1].frame != frame:
                open_tracks[track_index].append(pending.pop(index))
        for finding in pending.values():
            # Two wires may be close together, but nearby boxes are parts of one defect.
            near = (
                track
                for track in (() if finding.line else open_tracks)
                if _get_kind(track[-1]) == _get_kind(finding) and _measure_distance(track[-1], finding) <= max_motion
            )
            if track := next(near, None):
                track.append(finding)
            else:
                tracks.append([finding])
                open_tracks.append(tracks[-1])
    return tracks


def resolve_candidates(results: Iterable[FrameResult], display: Window) -> tuple[FrameResult, ...]:
    """Return `results` with those of their candidates among the findings that the rest of their track supports."""
    results = tuple(results)
    tracks = link_findings((candidate for result in results for candidate in result.candidates), display)
    supported_ids = {finding.id for track in tracks for finding in _select_supported(track)}

    def resolve_frame(result: FrameResult) -> FrameResult:
        candidate_ids = {candidate.id for candidate in result.candidates}
        findings = [finding for finding in result.findings if finding.id not in candidate_ids]
        findings += [candidate for candidate in result.candidates if candidate.id in supported_ids]
        return replace(result, findings=tuple(sorted(findings, key=attrgetter("rank"), reverse=True)))

    return tuple(map(resolve_frame, results))


def _select_supported(track: list[Finding]) -> list[Finding]:
    confirmed = [finding for finding in track if finding.is_confirmed]
    confirmed_frames = {finding.frame for finding in confirmed}
    # A line that is a marked wire on other frames is a wire on all of them.
    is_wire = any(finding.cause in ("offset", "dropped") for finding in confirmed)
    is_wire |= len(confirmed) >= _MIN_CONFIRMED_FRACTION * len(track)

    def is_supported(finding: Finding) -> bool:
        if finding.cause == "unmarked":
            return is_wire
        near_frames = range(finding.frame - _SUPPORT_RADIUS, finding.frame + _SUPPORT_RADIUS + 1)
        if finding.cause == "streak" and len(track) == 1:
            # A scene line passes under a moving wire now and then.
            return (finding.strength or 0) >= _MIN_ISOLATED_STREAK_STRENGTH
        return finding.is_confirmed or len(confirmed_frames.intersection(near_frames)) >= 2

    return list(filter(is_supported, track))


def _get_kind(finding: Finding) -> Hashable:
    cause = CAUSES.get(finding.cause or "")
    # A line identifies its wire better than a name, which is unknown where the matte is missing.
    return finding.check, cause and cause.family, finding.view, finding.line is None and (finding.wire or "")


def _measure_distance(first: Finding, second: Finding) -> float:
    """Return the distance from the middle of the shorter line to the longer one, or else the gap between the boxes."""
    if first.strength is None and second.strength is None and not (first.line or second.line):
        return 0
    if not (first.line and second.line):
        union = first.box.union_with(second.box)
        return max(
            union.width - first.box.width - second.box.width, union.height - first.box.height - second.box.height
        )
    lines = ([complex(*point) for point in line] for line in (first.line, second.line))
    shorter, longer = sorted(lines, key=lambda line: abs(line[-1] - line[0]))
    middle = (shorter[(len(shorter) - 1) // 2] + shorter[len(shorter) // 2]) / 2
    return min(
        abs(start + (end - start) * min(max(((middle - start) / (end - start or 1)).real, 0), 1) - middle)
        for start, end in pairwise(longer)
    )
