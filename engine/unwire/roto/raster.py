"""Rasterises wires and holdouts as anti-aliased mattes that cover their motion during the shutter interval."""

import functools
import hashlib
import math
from collections.abc import Iterable, Sequence

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats, Geometry, Patch, Window
from unwire.roto import filling
from unwire.roto.chords import Doubles, Viewport, compute_extent, flatten_curve
from unwire.roto.stroking import stroke_chords
from unwire.shot import Element, Mark, MatteSequence, Paint, Pose, Shape, Spline, Stroke, Wire, is_lost
from unwire.shot.animation import get_shutter_sweep, interpolate_poses
from unwire.shot.attachments import list_attached_elements
from unwire.shot.marks import MAX_WIDTH

Drawable = Wire | Paint | Mark
Moves = Sequence[tuple[Pose, Pose]]

_STEP_PIXELS = 4.0
_MAX_STEPS = 4
"""A moving shape with a non-uniform feather is drawn every `_STEP_PIXELS`, at most this many times per move."""


def draw(thing: Drawable, frame: int, geometry: Geometry, shutter: float, owner: str | None = None) -> Patch | None:
    """Return the matte on `frame`: float32 from 0 to 1, in absolute coordinates, within the data window.

    Returns None if no mark is near the data window. Raises the InputError of `require_elements`.
    """
    rasteriser = _Rasteriser(geometry)
    elements = require_elements(thing, frame, owner)
    layers = [(element.erase, rasteriser.draw(element.mark, frame, shutter)) for element in elements]
    matte = _composite_layers([(erase, patch) for erase, patch in layers if patch is not None])
    return matte and Patch(matte.pixels, matte.x + geometry.display.x, matte.y + geometry.display.y)


def digest(thing: Drawable, frame: int, shutter: float, owner: str | None = None) -> str:
    """Return a hash of the inputs that `draw` uses on `frame`, without drawing. Raises the same errors."""
    fingerprint = hashlib.sha256()

    def add(label: object, numbers: Iterable[Sequence[float]] = ()) -> None:
        table = np.array(list(numbers), np.float64) + 0.0
        fingerprint.update(repr((label, table.shape)).encode() + table.tobytes())

    for element in require_elements(thing, frame, owner):
        mark = element.mark
        if isinstance(mark, Stroke):
            add((element.erase, mark.size, mark.hardness, mark.opacity), ((d.x, d.y, d.pressure) for d in mark.dabs))
        elif (moves := get_shutter_sweep(mark, frame, shutter))[0][0].opacity:
            add((element.erase, mark.inverted if isinstance(mark, Shape) else (mark.start_cap, mark.end_cap)))
            for start, end in moves:
                add((start.opacity, len(start.edge)), start.outline + start.edge + end.outline + end.edge)
    return fingerprint.hexdigest()[:32]


def list_lost_frames(source: Drawable, frames: Iterable[int]) -> list[int]:
    """Return the subset of `frames` on which `draw` raises InputError."""
    return [f for f in frames if any(is_lost(element.mark, f) for element in _get_active_elements(source, f))]


def _get_active_elements(source: Drawable, frame: int) -> list[Element]:
    if isinstance(source, Wire):
        if isinstance(source.source, MatteSequence):
            raise TypeError(f'wire "{source.name}" is a matte sequence, which cannot be rasterised')
        if not source.active(frame):
            return []
        return _get_active_elements(source.source, frame) + list_attached_elements(source, [frame])
    if isinstance(source, Paint):
        return [element for element in source.elements if frame in element.lifetime]
    return [Element(source)]


def require_elements(source: Drawable, frame: int, owner: str | None = None) -> list[Element]:
    """Return the elements on `frame`. Raises InputError, which names `owner`, if a tracked one is lost there."""
    elements = _get_active_elements(source, frame)
    for element in elements:
        if is_lost(element.mark, frame):
            kind = "shape" if isinstance(element.mark, Shape) else "spline"
            name = f"a tracked {kind} of {owner}" if owner else f"a tracked {kind}"
            name = f'wire "{source.name}"' if isinstance(source, Wire) else name
            raise InputError(f"{name} is lost here: key it and track again, or end its lifetime", frame=frame)
    return elements


def _composite_layers(layers: Sequence[tuple[bool, Patch]]) -> Patch | None:
    additive = [patch.window for erase, patch in layers if not erase]
    if not additive:
        return None
    if len(layers) == 1:
        return layers[0][1]
    window = functools.reduce(Window.union_with, additive)
    matte = np.zeros((window.height, window.width), np.float32)
    for erase, patch in layers:
        overlap = window.intersect_with(patch.window)
        if not overlap.is_empty:
            below, above = matte[overlap.get_slices_in(window)], patch.pixels[overlap.get_slices_in(patch.window)]
            below += above * ((0 if erase else 1) - below)
    return Patch(matte, window.x, window.y)


class _Rasteriser:
    """Draws single marks. Its windows and patches are relative to the display window's origin."""

    def __init__(self, geometry: Geometry) -> None:
        self.data = data = geometry.data.translate_by(-geometry.display.x, -geometry.display.y)
        self.aspect = aspect = geometry.pixel_aspect
        self.viewport = Viewport((data.x * aspect, data.y), (data.right * aspect, data.bottom), aspect)

    def draw(self, mark: Mark, frame: int, shutter: float) -> Patch | None:
        moves = get_shutter_sweep(mark, frame, shutter)
        if not moves[0][0].opacity:
            return None
        if isinstance(mark, Shape):
            return self._draw_shape(moves, mark.inverted)
        caps = (mark.start_cap, mark.end_cap) if isinstance(mark, Spline) else ("round", "round")
        return self._draw_spline(moves, (caps[0] == "square", caps[1] == "square"))

    def _compute_window(self, corners: Sequence[Doubles]) -> Window:
        points = np.concatenate([array.reshape(-1, 4) for array in corners])
        if not len(points):
            return Window(0, 0, 0, 0)
        extent = compute_extent(points, self.aspect)[:, None]
        left, top = (math.floor(end) for end in (points[:, :2] - extent).min(axis=0) / (self.aspect, 1))
        right, bottom = (math.ceil(end) for end in (points[:, :2] + extent).max(axis=0) / (self.aspect, 1))
        return Window(left, top, right - left, bottom - top).intersect_with(self.data)

    def _draw_spline(self, moves: Moves, square: tuple[bool, bool]) -> Patch | None:
        sweeps = [flatten_curve(start.outline, end.outline, False, self.viewport) for start, end in moves]
        window = self._compute_window([corners[visible] for corners, visible in sweeps])
        if window.is_empty:
            return None
        pixels = np.zeros((window.height, window.width), np.float32)
        for corners, visible in sweeps:
            caps = (square[0] and visible[0], square[1] and visible[-1])
            stroke_chords(pixels, window, corners[visible], self.aspect, moves[0][0].opacity, caps)
        return Patch(pixels, window.x, window.y)

    def _draw_shape(self, moves: Moves, inverted: bool) -> Patch | None:
        current = moves[0][0]
        # A simple shape needs only the sweep of its outline. Other shapes are also drawn at intermediate poses.
        is_simple = not (inverted or any(p.edge or any(v.feather < 0 for v in p.outline) for m in moves for p in m))
        poses, trails, bounds = [current], [], []
        for start, end in moves:
            trail = flatten_curve(start.outline, end.outline, True, self.viewport)
            step_count = math.ceil(np.abs(trail.corners[:, 1] - trail.corners[:, 0]).max() / _STEP_PIXELS)
            if step_count > (0 if is_simple else _MAX_STEPS):
                corners = trail.corners[trail.visible]
                trails.append(filling.build_rim(corners, 0 if inverted else corners[..., 3]))
                # Overlap by half a pixel, to avoid a seam at the anti-aliased border between trail and fill.
                motion = np.abs(corners[:, 1:, :, :2] - corners[:, :1, :, :2]).max(axis=-1)
                trails[-1][..., 2] = np.minimum(motion, 1) * max(self.aspect, 1) / 2
            if not is_simple:
                poses += [
                    interpolate_poses(start, end, t) for t in np.linspace(0, 1, min(step_count, _MAX_STEPS) + 1)[1:]
                ]
            bounds.append(filling.build_rim(trail.corners, trail.corners[..., 3].clip(0) + self.aspect + 1))
            if start.edge:
                edge = flatten_curve(start.edge, end.edge, True, self.viewport).corners
                bounds.append(filling.build_rim(edge, trail.corners[..., 3].max()))
        window = self.data if inverted else self._compute_window(bounds)
        if window.is_empty:
            return None
        mattes = (self._fill_pose(pose, window) for pose in poses)
        pixels = 1 - functools.reduce(np.minimum, mattes) if inverted else functools.reduce(np.maximum, mattes)
        for corners in trails:
            stroke_chords(pixels, window, corners, self.aspect, is_rim=True)
        pixels *= current.opacity
        return Patch(pixels, window.x, window.y)

    def _fill_pose(self, pose: Pose, window: Window) -> Floats:
        feathers = [vertex.feather for vertex in pose.outline]
        if not pose.edge:
            corners = flatten_curve(pose.outline, pose.outline, True, self.viewport, max(0, -min(feathers))).corners
            return filling.fill_feathered(window, corners, self.aspect)
        controls = [np.array(curve)[:, [0, 1, 4, 5, 6, 7]].reshape(-1, 3, 2) for curve in (pose.outline, pose.edge)]
        feather = sum(feathers) / len(feathers)
        max_distance = _compute_max_distance(controls[0], controls[1], self.aspect)
        max_distance = min(max_distance + abs(feather), MAX_WIDTH)
        curves = pose.outline, pose.edge
        outline, edge = (flatten_curve(curve, curve, True, self.viewport, max_distance).corners for curve in curves)
        return filling.fill_between(window, outline, edge, feather, max_distance, self.aspect)


def _compute_max_distance(outline: Doubles, edge: Doubles, pixel_aspect: float) -> float:
    """Return an upper bound on the distance between two curves. Each is [vertex, point and tangents, xy]."""
    if outline.shape != edge.shape:
        return float(np.ptp(np.concatenate([outline[:, 0], edge[:, 0]]), axis=0).max() * max(pixel_aspect, 1))
    offsets = (edge - outline) * (pixel_aspect, 1)
    offsets[:, 1:] += offsets[:, :1]
    return float(np.linalg.norm(offsets, axis=-1).max())
