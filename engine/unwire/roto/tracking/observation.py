"""A line as observed on one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unwire.imaging.window import Mask
from unwire.roto.tracking.appearance import Appearance
from unwire.roto.tracking.centreline import Centreline, Values
from unwire.roto.tracking.scan import Bounds
from unwire.roto.tracking.smoothing import smooth_values

type Extent = tuple[float, float]
"""The arc lengths of a wire's two ends."""


@dataclass(frozen=True, eq=False)
class Observation:
    """`curve` continues past both ends of the wire. The arrays have one value for each of its arc lengths `arc`."""

    bounds: Bounds
    curve: Centreline
    extent: Extent
    arc: Values
    inside: Mask  # within the frame
    support: Values  # the segmenter's evidence, from 0 to 1
    visibility: Values  # all evidence for the wire, from 0 to 1
    camouflage: Values  # from 0 to 1: the degree to which the wire would match the background
    widths: Values  # in pixels, smoothed, and interpolated where the wire does not show
    edges: Values  # [2, rows]: the distances to the wire's edges on the negative and positive sides
    asymmetry: float  # see Edges
    end_scores: Values  # [2, rows]: the evidence that the first and the last end are at each row
    appearance: Appearance
    is_unrecognised: bool = False  # the segmenter does not respond to this wire, so `support` is plain contrast
    colour_mismatch: float = 0.0  # from 0 to 1: how much of the line contradicts the expected appearance
    claimed_fraction: float = 0.0  # how much of the line belongs to other wires

    @cached_property
    def line(self) -> Centreline:
        return self.curve.resample_range(*self.extent)

    @cached_property
    def rows(self) -> Mask:
        """The rows that are between the ends and inside the frame."""
        return self.select_rows(self.extent)

    @property
    def row_step(self) -> float:
        return float(self.arc[1] - self.arc[0])

    @cached_property
    def visible_length(self) -> float:
        return float(self.visibility[self.rows].sum() * self.row_step)

    @cached_property
    def width(self) -> float:
        return float(np.average(self.widths, weights=self.visibility * self.rows + 1e-9))

    @property
    def measured_width(self) -> float:
        """The mean distance between the edges. `width` is the segmenter's estimate, which identifies the line."""
        return float(np.average(self.edges.sum(0), weights=self.visibility * self.rows + 1e-9))

    @cached_property
    def peak_support(self) -> float:
        """The support of the clearest part of the line."""
        return float(smooth_values(self.support * self.rows, 3).max())

    @property
    def visible_fraction(self) -> float:
        return float(self.visibility[self.rows].sum() / max(int(self.rows.sum()), 1))

    @cached_property
    def border_end_count(self) -> int:
        """The number of ends that reach the edge of the frame."""
        return int((~self.bounds.contains_points(self.line.points[[0, -1]], -4 * self.bounds.scale)).sum())

    def overlaps_line(self, other: Observation) -> bool:
        """Return whether two lines of one frame are alternative continuations of the same visible part."""
        arc, offsets = other.curve.project_points(self.sample_points())
        is_shared = (np.abs(offsets) < 1 + 0.25 * other.width) & (arc > other.extent[0]) & (arc < other.extent[1])
        return bool(is_shared.mean() > 0.25)

    def select_rows(self, extent: Extent) -> Mask:
        return self.inside & (self.arc >= extent[0]) & (self.arc <= extent[1])

    def sample_points(self, count: int = 48) -> Values:
        """Return about `count` points on the part of the wire that is inside the frame."""
        arc = self.arc[self.rows]
        return self.curve.sample_at(arc[:: max(1, len(arc) // count)])
