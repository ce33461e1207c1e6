"""Edits to a shot's wires that cover a wire that QC has found."""

from dataclasses import replace

from unwire.qc.causes import CAUSES, FULL_CONTRAST
from unwire.qc.findings import Finding
from unwire.qc.report import Report
from unwire.qc.summary import FindingGroup
from unwire.shot import Key, Point, Shot, Spline, Wire, animation
from unwire.shot.frames import combine_ranges, runs
from unwire.shot.settings import REMOVE_ALL

_WIDTH_MARGIN = 4.0
_END_MARGIN = 4.0


def describe_fix(shot: Shot, group: FindingGroup) -> str | None:
    """Return the label of `apply_fix` for `group`, or None if no mark can fix it."""
    if not group.worst.line or group.worst.cause == "restored":
        return None
    wire = _find_extensible_wire(shot, group)
    return f"Extend {wire.name}" if wire else "Add wire"


def apply_fix(shot: Shot, report: Report, group: FindingGroup) -> Shot:
    """Return `shot` with a spline over the wire of `group`, on the frames of its findings and no others."""
    lines = {finding.frame: _create_points(finding, report) for finding in group.findings if finding.line}
    if wire := _find_extensible_wire(shot, group):
        assert isinstance(wire.source, Spline)
        return shot.with_wire(replace(wire, source=_extend_spline(wire.source, lines)))
    cause = CAUSES.get(group.worst.cause or "")
    # The renderer has already looked for a wire under this matte, and would leave it again.
    is_under_matte = cause is None or cause.family != FULL_CONTRAST or group.worst.cause == "unrepaired"
    wire = Wire(
        shot.free_name(),
        Spline(tuple(Key(frame, points, interpolation="hold") for frame, points in lines.items())),
        lifetime=combine_ranges(runs(lines)),
        view=group.worst.view,
        removal=REMOVE_ALL if is_under_matte else None,
    )
    return shot.with_wire(wire)


def _find_extensible_wire(shot: Shot, group: FindingGroup) -> Wire | None:
    """Return the spline wire that ends too early on every frame of `group`, if there is one."""
    findings = [finding for finding in group.findings if finding.line]
    for wire in shot.wires:
        # An attachment follows the spline's end, which must therefore stay where it is.
        if wire.name == group.worst.wire and isinstance(spline := wire.source, Spline) and not wire.attachments:
            is_drawn = all(wire.active(x.frame) and not animation.is_lost(spline, x.frame) for x in findings)
            return wire if is_drawn and all(finding.cause == "short" for finding in findings) else None
    return None


def _create_points(finding: Finding, report: Report) -> tuple[Point, ...]:
    """Return the finding's line in the shot file's coordinates, with a margin at its sides and ends."""
    assert finding.line
    line = [complex(x - report.display.x, y - report.display.y) for x, y in finding.line]
    for end, inner in ((0, 1), (-1, -2)):
        line[end] += _END_MARGIN * (line[end] - line[inner]) / (abs(line[end] - line[inner]) or 1)
    width = (finding.width or 0) + _WIDTH_MARGIN
    return tuple(Point(round(point.real, 1), round(point.imag, 1), width) for point in line)


def _extend_spline(spline: Spline, lines: dict[int, tuple[Point, ...]]) -> Spline:
    keys = {key.frame: key for key in spline.keys}
    tracked_frames = {key.frame for key in spline.tracked}
    # A key on each adjacent frame keeps the interpolation of all other frames unchanged.
    adjacent_frames = {frame + step for frame in lines for step in (-1, 1)} - tracked_frames - keys.keys()
    for frame in adjacent_frames | lines.keys():
        if not animation.is_lost(spline, frame):
            pose = animation.pose(spline, frame)
            points = tuple(vertex.to_point() for vertex in pose.outline)
            points = _join_points(points, lines[frame]) if frame in lines else points
            keys[frame] = Key(frame, points, pose.opacity, "hold" if animation.is_held(spline, frame) else "linear")
    return replace(spline, keys=tuple(keys.values()))


def _join_points(points: tuple[Point, ...], extension: tuple[Point, ...]) -> tuple[Point, ...]:
    """Append the part of `extension` that lies beyond the nearer end of `points`."""

    def get_position(point: Point) -> complex:
        return complex(point.x, point.y)

    middle = (get_position(extension[0]) + get_position(extension[-1])) / 2
    is_at_start = abs(middle - get_position(points[0])) < abs(middle - get_position(points[-1]))
    end, inner = (points[0], points[1]) if is_at_start else (points[-1], points[-2])
    direction = get_position(end) - get_position(inner) or 1

    def measure_advance(point: Point) -> float:
        return ((get_position(point) - get_position(end)) / direction * abs(direction)).real

    beyond = sorted((point for point in extension if measure_advance(point) > _END_MARGIN), key=measure_advance)
    added = tuple(replace(point, width=max(point.width, end.width), feather=end.feather) for point in beyond)
    # The end's outer tangent has length 0, which would make a corner.
    joint = replace(end, incoming=None) if is_at_start else replace(end, outgoing=None)
    return (*added[::-1], joint, *points[1:]) if is_at_start else (*points[:-1], joint, *added)
