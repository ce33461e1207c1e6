"""Converts an imported shape to a mark, with a key on each frame where its motion is not linear."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from unwire.errors import InputError
from unwire.imaging.window import Geometry, Mask
from unwire.roto.chords import SPLIT_MATRICES, Doubles
from unwire.roto.formats.curves import Sampler, UnsupportedError
from unwire.roto.formats.scene import Item, Outline, check_point_count
from unwire.roto.xspline import fit_bezier_segments
from unwire.shot import Dab, FrameRange, Key, Mark, Point, Shape, Spline, Stroke
from unwire.shot.bezier import Vertex
from unwire.shot.marks import MAX_WIDTH
from unwire.shot.validation import MAX_PIXELS

MAX_BAKED_POINTS = 2_000_000
"""The limit on point count times animated frame count, in one import."""

MAX_EXTRA_FRAMES = 10_000
"""The number of frames of animation imported before and after the plate."""

_TOLERANCE = 0.01
_MAX_SUBDIVISIONS = 5
_DECIMALS = 4
_BSPLINE_TO_BEZIER = np.array([[1, 4, 1, 0], [0, 4, 2, 0], [0, 2, 4, 0], [0, 1, 4, 1]]) / 6


@dataclass
class BakedShape:
    """A shape's keys as arrays, which are cheaper than the objects that `build_mark` creates."""

    item: Item
    frames: list[int]
    curves: Doubles
    """[key, outline or edge, vertex, the fields of a `Vertex`]"""
    opacities: list[float]
    holds: list[bool]
    lifetime: FrameRange
    key_range: tuple[float, float]
    """The times of the first and last outline key in the file."""
    animated_range: tuple[float, float]
    """The plate frames outside which the shape is constant, including its opacity and lifetime."""
    point_count: int
    """Its contribution to `MAX_BAKED_POINTS`."""
    caps: tuple[str, str]
    inverted: bool
    notes: list[str]

    def compute_bounds(self, pixel_aspect: float) -> Doubles:
        """Return the left, top, right and bottom of the shape over all frames."""
        if self.inverted:
            return np.array([-np.inf, -np.inf, np.inf, np.inf])
        margin = np.abs(self.curves[..., 4:]).max() + self.curves[..., 2:4].max() * 2 / min(pixel_aspect, 1) + 2
        positions = self.curves[..., :2].reshape(-1, 2)
        if self.item.kind == "stroke":
            margin += np.abs(np.diff(self.curves[..., :2], axis=2)).max(initial=0)
        return np.concatenate([positions.min(axis=0) - margin, positions.max(axis=0) + margin])

    def build_mark(self) -> Mark:
        is_stroke = self.item.kind == "stroke"
        if is_stroke and len(self.frames) == 1:
            x, y, width, feather = self.curves[0, 0, :, :4].T
            size = float((width + 2 * feather).max())
            dabs = np.stack([x, y, (width + 2 * feather) / size], axis=1).round(_DECIMALS).tolist()
            hardness = round(float(width.max()) / size, _DECIMALS)
            return Stroke(tuple(Dab(*dab) for dab in dabs), round(size, _DECIMALS), hardness, self.opacities[0])
        keys = []
        for frame, curves, opacity, hold in zip(self.frames, self.curves, self.opacities, self.holds, strict=True):
            points, *edge = (
                tuple(Point(*row[:4]) if is_stroke else Vertex(*row).to_point() for row in curve)
                for curve in curves.round(_DECIMALS).tolist()
            )
            points *= 2 if len(points) == 1 else 1
            keys.append(Key(frame, points, opacity, "hold" if hold else "linear", *edge))
        if self.item.kind == "closed shape":
            return Shape(tuple(keys), self.inverted)
        return Spline(tuple(keys), start_cap=self.caps[0], end_cap=self.caps[1])


def bake_item(
    item: Item, geometry: Geometry, first: int, last: int, offset: int, width: float | None
) -> BakedShape | None:
    """Bake `item` on frames `first` to `last`. Return None if it is never visible, or raise UnsupportedError.

    `offset` is added to the file's frame numbers. `width` overrides the width of open splines.
    """
    frames = np.arange(first - 1, last + 2)
    opacity_sampler = Sampler((frames - offset).astype(np.float64))
    opacities = np.broadcast_to(item.sample_opacity(opacity_sampler), frames.shape)
    visible_indices = np.flatnonzero(opacities[1:-1] > 0) + 1
    if not len(visible_indices):
        return None
    start, end = int(frames[visible_indices[0]]), int(frames[visible_indices[-1]])
    lifetime = FrameRange(start if start > first else None, end if end < last else None)
    # One extra frame on each side provides the motion blur. Half-frame samples detect hold keys.
    frames = frames[visible_indices[0] - 1 : visible_indices[-1] + 2]
    opacities = np.pad(opacities[visible_indices[0] : visible_indices[-1] + 1], 1, mode="edge")
    sampler = Sampler(np.arange(start - 1, end + 1.25, 0.5) - offset)
    with np.errstate(all="ignore"):
        outline = item.sample_outline(sampler, geometry)
        if item.kind == "open spline" and width is not None:
            outline.width = np.full((1, 1), width)
        curves = _build_curves(item, outline, geometry.pixel_aspect)
    holds = np.zeros(len(frames), bool)
    if len(curves) > 1:
        is_static = np.abs(np.diff(curves, axis=0)).max(axis=(1, 2, 3)) < 1e-9
        holds[:-1], curves = is_static[::2] & ~is_static[1::2], curves[::2]
    point_count = curves[..., 0].size
    curves = np.broadcast_to(curves, (len(frames), *curves.shape[1:]))
    if item.kind != "closed shape":
        # A key's width must be positive, so zero width becomes zero opacity.
        is_empty = curves[:, 0, :, 2:4].max(axis=(1, 2)) < 1e-3
        if is_empty[1:-1].all():
            raise UnsupportedError("it has no width")
        if is_empty.any():
            opacities, curves = opacities * ~is_empty, curves + is_empty[:, None, None, None] * np.eye(8)[2] * 1e-3
    key_indices = select_key_indices(curves, opacities, holds)
    if item.kind != "closed shape":
        key_indices = _add_reversal_keys(curves, key_indices)
    notes = outline.notes
    if outline.basis == "bspline" and (item.kind == "open spline" or np.ptp(outline.weights) > 1e-6):
        notes.append("the rules for a B-spline's open ends and weights are inferred, so check its matte")
    baked = BakedShape(
        item,
        frames[key_indices].tolist() if len(key_indices) > 1 else [start],
        curves[key_indices],
        opacities[key_indices].round(_DECIMALS).tolist(),
        holds[key_indices].tolist(),
        lifetime,
        (sampler.first_key, sampler.last_key),
        (
            min(sampler.first_key, opacity_sampler.first_key) + offset,
            max(sampler.last_key, opacity_sampler.last_key) + offset,
        ),
        max(point_count, len(key_indices) * curves[0, ..., 0].size),
        outline.caps,
        outline.inverted,
        notes,
    )
    data = geometry.data.translate_by(-geometry.display.x, -geometry.display.y)
    bounds = baked.compute_bounds(geometry.pixel_aspect)
    if (bounds[2:] < (data.x, data.y)).any() or (bounds[:2] > (data.right, data.bottom)).any():
        notes.append(f"it lies outside the plate ({geometry.display}); was it drawn on another format?")
    return baked


def extend_baked(
    baked: BakedShape, geometry: Geometry, first: int, last: int, offset: int, width: float | None
) -> BakedShape:
    """Return `baked` with its animation outside frames `first` to `last`, which a longer plate would need.

    Raises UnsupportedError or InputError if those frames cannot be baked.
    """
    start = int(np.clip(np.floor(baked.animated_range[0]), first - MAX_EXTRA_FRAMES, first))
    end = int(np.clip(np.ceil(baked.animated_range[1]), last, last + MAX_EXTRA_FRAMES))
    extended = bake_item(baked.item, geometry, start, end, offset, width) if (start, end) != (first, last) else None
    return replace(extended, notes=baked.notes) if extended else baked


def select_key_indices(curves: Doubles, opacities: Doubles, holds: Mask) -> NDArray[np.intp]:
    """Return the indices of the frames from which linear interpolation reproduces all other frames."""
    is_key = holds | np.roll(holds, 1)
    # A stride of 0 means that `curves` is broadcast, and therefore constant.
    for values in (curves[:, :0] if curves.strides[0] == 0 else curves, opacities):
        rows = values.reshape(len(values), -1)
        deltas = np.diff(rows, axis=0, prepend=rows[:1], append=rows[-1:])
        is_key |= (np.abs(np.diff(deltas, axis=0)) > 1e-8).any(axis=1)
    return np.flatnonzero(is_key) if is_key.any() else np.zeros(1, np.intp)


def _add_reversal_keys(curves: Doubles, key_indices: NDArray[np.intp]) -> NDArray[np.intp]:
    """Key every frame where a spline rotates by over 90 degrees, which would otherwise be read as a reversed key."""
    directions = curves[key_indices, 0, -1, :2] - curves[key_indices, 0, 0, :2]
    reversals = np.flatnonzero((directions[1:] * directions[:-1]).sum(axis=1) < 0)
    spans = (np.arange(key_indices[index], key_indices[index + 1]) for index in reversals)
    return np.unique(np.concatenate([key_indices, *spans]))


def _build_curves(item: Item, outline: Outline, pixel_aspect: float) -> Doubles:
    """Return [time, outline or edge, vertex, the fields of a `Vertex`], in shot file pixels."""
    closed = item.kind == "closed shape"
    if outline.inverted and not closed:
        raise UnsupportedError("it is inverted, and only closed shapes can be")
    if outline.width is None and not closed:
        raise UnsupportedError("the file does not give its width in pixels; give one with `unwire import --width`")
    if outline.points.shape[1] < 2 and outline.basis != "stroke":
        raise UnsupportedError("it has only one point")
    controls = _build_controls(outline)
    if outline.basis == "stroke":
        dabs = controls[..., 0, :]
        curves = np.concatenate([dabs[..., :2] / dabs[..., 2:3], dabs[..., 3:], dabs[..., :4] * 0], axis=-1)
    else:
        curves = _fit_polynomial(_build_segments(controls, outline, closed), closed)
    if curves.shape[1] > 1:
        edge_offsets = curves[:, 1] - curves[:, 0]
        if not closed:
            curves[:, 0, :, 3] += np.hypot(edge_offsets[..., 0] * pixel_aspect, edge_offsets[..., 1])
        curves[:, 1, :, 2:4] = 0
        curves = curves if closed and np.abs(edge_offsets).max() > 2 * _TOLERANCE else curves[:, :1]
    if not (np.abs(curves) <= MAX_PIXELS).all() or np.abs(curves[..., 2:4]).max() > MAX_WIDTH / 3:
        raise UnsupportedError("its positions or sizes are out of range")
    curves[..., 2] = np.maximum(curves[..., 2], 0)
    return curves


def _build_controls(outline: Outline) -> Doubles:
    """Return [time, outline or edge, point, handle, (x w, y w, w, width, feather)].

    Homogeneous coordinates represent both weights and perspective exactly.
    """
    width = np.zeros((1, 1)) if outline.width is None else outline.width
    point_sets = [outline.points] if outline.edge is None else [outline.points, outline.edge]
    arrays = (*point_sets, outline.matrix, width, outline.feather, outline.weights, outline.shape_factors)
    time_count = max(map(len, arrays))
    _check_size(time_count, outline.points.shape[1])
    controls = np.ones((time_count, len(point_sets), *outline.points.shape[1:3], 5))
    for index, points in enumerate(point_sets):
        controls[:, index, ..., :2] = points
    controls[..., :3] = controls[..., :3] @ outline.matrix.transpose(0, 2, 1)[:, None, None]
    # Homogeneous coordinates are invariant under negation.
    controls[..., :3] *= np.sign(controls[:, :1, :1, :1, 2:3]) * outline.weights[:, None, :, None, None]
    if not (controls[..., 2] > 0).all() or (outline.weights <= 0).any():
        raise UnsupportedError("its perspective or weights send part of it to infinity")
    controls[..., 3], controls[..., 4] = width[:, None, :, None], outline.feather[:, None, :, None]
    return controls


def _check_size(time_count: int, point_count: int) -> None:
    check_point_count(point_count)
    if time_count * point_count > 2 * MAX_BAKED_POINTS:
        raise build_size_error()


def build_size_error() -> InputError:
    return InputError(f"the import has over {MAX_BAKED_POINTS:,} points across its frames; select fewer shapes")


def _build_segments(controls: Doubles, outline: Outline, closed: bool) -> Doubles:
    """Return [time, outline or edge, segment, Bezier control point, channel]."""
    if outline.basis == "bezier":
        ends = np.roll(controls, -1, axis=2)
        segments = np.concatenate([controls[..., 1:, :], ends[..., :2, :]], axis=3)
        segments[..., 3:] = np.linspace(segments[..., 0, 3:], segments[..., 3, 3:], 4, axis=3)
        return segments if closed else segments[:, :, :-1]
    if outline.basis == "xspline":
        check_segment_count = functools.partial(_check_size, len(controls))
        return fit_bezier_segments(controls[..., 0, :], outline.shape_factors, closed, check_segment_count)
    repeats = outline.repeats
    if np.ptp(repeats, axis=0).any() or not np.isin(repeats, range(1, 9)).all():
        raise UnsupportedError("the repeat count of a point is animated, or is not from 1 to 8")
    order = np.repeat(np.arange(controls.shape[2]), repeats[0].astype(int))
    # Tripled end points make an open B-spline interpolate them.
    order = np.pad(order, (1, 2), mode="wrap") if closed else np.pad(order, 2, mode="edge")
    _check_size(len(controls), len(order))
    return _BSPLINE_TO_BEZIER @ controls[:, :, np.lib.stride_tricks.sliding_window_view(order, 4), 0]


def _fit_polynomial(segments: Doubles, closed: bool) -> Doubles:
    """Return the vertices of a polynomial Bezier within `_TOLERANCE` of the rational `segments`."""
    probe = np.array([27, 27, 9, 1]) / 64
    for _ in range(_MAX_SUBDIVISIONS + 1):
        weights = segments[..., 2:3]
        a, b, c, d = np.moveaxis(segments[..., :2] / weights, 3, 0)
        outgoing = (b - a) * weights[..., 1, :] / weights[..., 0, :]
        incoming = (c - d) * weights[..., 2, :] / weights[..., 3, :]
        exact = probe @ segments
        approximate = probe @ np.stack([a, a + outgoing, d + incoming, d], axis=3)
        if not np.abs(exact[..., :2] / exact[..., 2:3] - approximate).max() > _TOLERANCE:
            break
        _check_size(len(segments), 2 * segments.shape[2])
        segments = (SPLIT_MATRICES @ segments[:, :, :, None]).reshape(*segments.shape[:2], -1, 4, 5)
    else:
        raise UnsupportedError("its perspective or weights are too extreme to approximate")
    starts = np.concatenate([a, segments[..., 0, 3:], np.roll(incoming, 1, axis=2), outgoing], axis=-1)
    if closed:
        return starts
    starts[:, :, 0, 4:6] = 0
    end = np.concatenate([d, segments[..., 3, 3:], incoming, incoming * 0], axis=-1)[:, :, -1:]
    return np.concatenate([starts, end], axis=2)
