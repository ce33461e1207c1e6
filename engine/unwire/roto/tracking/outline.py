"""The band that a matte must cover, and its conversion to and from a key's points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unwire.roto.tracking.centreline import Centreline, Values
from unwire.roto.tracking.observation import Extent, Observation
from unwire.shot import Point, bezier

# The factor on the measured width, and the pixels added on each side, for the faint tail and for tracking error.
WIDTH_FACTOR, EDGE_MARGIN = 1.08, 2.0
# Pixels added beyond each end. The round cap adds half the width.
END_MARGIN = 2.0
# The maximum distance from a key's spline to the tracked line, in pixels.
FIT_TOLERANCE = 0.3
# The fractions of its length at which an outline is stored. A key uses every 8th, 4th, 2nd or all of them.
SAMPLES = np.linspace(0, 1, 49)
NO_MARGINS = np.zeros((2, len(SAMPLES)))


@dataclass(frozen=True)
class Outline:
    points: Values  # [samples, 2]
    widths: Values  # [samples], in pixels along the normal

    @property
    def line(self) -> Centreline:
        return Centreline(self.points)

    @classmethod
    def from_observation(
        cls, observation: Observation, margins: Values = NO_MARGINS, extent: Extent | None = None
    ) -> Outline:
        """Return the band that covers `extent` of `observation`, plus `margins` on its negative and positive sides."""
        first, last = extent or observation.extent
        # A translucent wire has a shorter tail at its sides. If it is also wide, it is blurred and its ends are vague.
        transmission = observation.appearance.transmission
        edge_margin = EDGE_MARGIN * (1 - 0.45 * transmission)
        margin = END_MARGIN * observation.bounds.scale + 2.5 * transmission * max(0, observation.measured_width - 4.5)
        arc = first - margin + SAMPLES * (last - first + 2 * margin)
        left, right = [
            WIDTH_FACTOR * np.interp(arc, observation.arc, side) + edge_margin for side in observation.edges
        ] + margins
        return cls(observation.curve.sample_at(arc, (right - left) / 2), left + right)

    @classmethod
    def from_key(cls, points: Sequence[Point], pixel_aspect: float) -> Outline:
        """Return the solid core of the spline through `points`, which must have a non-zero length."""
        samples = sample_vertices(bezier.resolve_vertices(points))
        line = Centreline(samples[:, :2])
        arc = SAMPLES * line.length
        widths = np.interp(arc, np.maximum.accumulate(line.project_points(samples[:, :2])[0]), samples[:, 2])
        return cls(line.sample_at(arc), widths / _compute_width_scale(line, arc, pixel_aspect))

    def to_key_points(self, pixel_aspect: float, width: float | None = None, feather: float = 0) -> tuple[Point, ...]:
        """Return the smallest subset of points within `FIT_TOLERANCE`. `width` overrides the measured width."""
        line = self.line
        widths = self.widths * _compute_width_scale(line, SAMPLES * line.length, pixel_aspect)
        table = np.column_stack([self.points, widths if width is None else np.full(len(widths), width)]).round(2)
        for stride in (8, 4, 2, 1):
            points = tuple(Point(x, y, key_width, feather) for x, y, key_width in table[::stride].tolist())
            samples = sample_vertices(bezier.resolve_vertices(points), 3)
            if np.abs(line.project_points(samples[:, :2])[1]).max() <= FIT_TOLERANCE:
                break
        return points

    def measure_offsets(self, other: Outline) -> tuple[Values, Values]:
        """Return the normal offset and the width of `other` at each sample. Its direction may be reversed."""
        arc, offsets = self.line.project_points(other.points)
        order = arc.argsort()
        sample_arc = SAMPLES * self.line.length
        offsets, widths = (np.interp(sample_arc, arc[order], values[order]) for values in (offsets, other.widths))
        return offsets, widths

    def extend_over(self, other: Outline) -> Outline:
        """Return this outline, lengthened until it is level with both ends of `other`."""
        line = self.line
        ends = line.project_points(other.points[[0, -1]])[0]
        first, last = min(0.0, float(ends.min())), max(line.length, float(ends.max()))
        arc = first + SAMPLES * (last - first)
        return Outline(line.sample_at(arc), np.interp(arc / line.length, SAMPLES, self.widths))

    def measure_margins(self, key: Outline) -> Values:
        """Return the margins [2 sides, samples] by which `key` is wider than this outline."""
        offsets, widths = self.measure_offsets(key)
        excess = (widths - self.widths) / 2
        # An off-centre key alone must not widen the matte.
        offsets = offsets.clip(-excess.clip(0), excess.clip(0))
        return (np.array([excess - offsets, excess + offsets]) - 0.25).clip(0)

    def agrees_with(self, other: Outline) -> bool:
        """Return whether both outlines lie on the same wire where their extents overlap."""
        line = other.line
        arc, offsets = line.project_points(self.points)
        overlaps = (arc >= 0) & (arc <= line.length)
        tolerance = max(self.widths.mean(), other.widths.mean()) / 2
        return bool(overlaps.sum() > 2 and np.quantile(np.abs(offsets[overlaps]), 0.8) <= tolerance)

    def subtract_sweep(self, previous: Outline, following: Outline, shutter: float) -> Outline:
        """Subtract from the widths the motion blur that the rasteriser adds between `previous` and `following`."""
        to_previous, to_next = self.measure_offsets(previous)[0], self.measure_offsets(following)[0]
        swept = shutter * np.minimum(np.abs(to_previous), np.abs(to_next)) * (to_previous * to_next < 0)
        # The first 1.3 pixels of motion blur are masked by lens blur, and are not in the measured width.
        return replace(self, widths=np.maximum(self.widths - np.maximum(swept - 1.3, 0), 0.4 * self.widths))


def sample_vertices(outline: Sequence[bezier.Vertex], steps: int = 16) -> Values:
    """Return rows of x, y and width along the spline `outline`, with `steps` rows for each segment."""
    vertices = np.array(outline)
    start, end = vertices[:-1, None], vertices[1:, None]
    t = (np.arange(steps) / steps)[:, None]
    position = start[..., :2] + (end[..., :2] - start[..., :2]) * t * t * (3 - 2 * t)
    position += 3 * t * (1 - t) * ((1 - t) * start[..., 6:] + t * end[..., 4:6])
    width = start[..., 2:3] * (1 - t) + end[..., 2:3] * t
    return np.vstack([np.concatenate([position, width], axis=2).reshape(-1, 3), vertices[-1, :3]])


def _compute_width_scale(line: Centreline, arc: Values, pixel_aspect: float) -> Values:
    """Return the factor from pixels along the normal to a key's width unit, which is unsqueezed pixel heights."""
    x, y = line.get_normals(arc).T
    return pixel_aspect / np.hypot(x, pixel_aspect * y)
