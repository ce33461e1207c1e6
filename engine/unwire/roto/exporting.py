"""Exports wires as the script text of a Nuke Roto node."""

import struct
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Geometry
from unwire.roto.baking import select_key_indices
from unwire.roto.chords import Doubles
from unwire.roto.formats.nuke_script import WIRE_LAYER_ATTRIBUTE
from unwire.roto.formats.tcl import quote_word
from unwire.roto.raster import list_lost_frames
from unwire.shot import ALWAYS, Element, FrameRange, Mark, MatteSequence, Paint, Pose, Shape, Spline, Stroke, Wire
from unwire.shot.animation import interpolate_poses, is_held, is_lost, pair_poses, pose
from unwire.shot.attachments import list_attached_elements
from unwire.shot.bezier import is_opposite_direction, resample_curve, reverse_curve
from unwire.shot.frames import intersect_ranges, runs

_HOLD, _LINEAR = 257, 258
_CLOSED_FLAGS, _OPEN_FLAGS = (512, 8192), (1049088, 1056800)
"""The flags of a shape and of its curves, as Nuke writes them."""
_MIN_SEGMENTS = 16


def export_roto(
    wires: Sequence[Wire],
    geometry: Geometry,
    frames: Iterable[int],
    note: Callable[[str], None] = lambda _: None,
    offset: int = 0,
) -> str:
    """Return Nuke script text whose alpha is the matte of `wires` on `frames`, without grow.

    Disabled wires are hidden. `note` receives a message for each omitted holdout. `offset` is added to the frame
    numbers. Raises InputError for a matte sequence or a lost wire.
    """
    frames = sorted(frames)
    if not wires:
        raise InputError("there are no wires to export")
    additive: list[str] = []
    erasing: list[str] = []
    for wire in wires:
        elements = _collect_elements(wire, frames, note)
        text = _format_layer(wire, elements, geometry, range(frames[0], frames[-1] + 1), offset)
        (erasing if any(element.erase for element in elements) else additive).append(text)
    # Nuke subtracts from every lower layer, so a wire that erases must be the lowest in its node.
    nodes = [[*reversed(additive), *erasing[:1]], *([text] for text in erasing[1:])]
    merge = "Merge2 {\n inputs 2\n operation max\n}\n"
    return "".join(_format_node(layers, index) + (merge if index else "") for index, layers in enumerate(nodes))


def _collect_elements(wire: Wire, frames: list[int], note: Callable[[str], None]) -> list[Element]:
    if isinstance(wire.source, MatteSequence):
        raise InputError(f'wire "{wire.name}" is a matte sequence, which has no shapes; select others with --wire')
    elements = list(wire.source.elements) if isinstance(wire.source, Paint) else [Element(wire.source)]
    elements += list_attached_elements(wire, range(frames[0], frames[-1] + 1))
    if wire.holdout:
        shapes = wire.holdout.shapes.elements
        if wire.holdout.matte or any(shape.erase for shape in shapes):
            note(f'omitted the holdout of "{wire.name}": a matte sequence or erasers cannot be exported')
        else:
            elements += [Element(shape.mark, True, shape.lifetime) for shape in shapes]
    if lost_ranges := runs(list_lost_frames(wire.with_source(Paint(tuple(elements))), frames)):
        raise InputError(
            f'wire "{wire.name}" is lost on frames {lost_ranges[0]}: key it and track again, or end its lifetime'
        )
    return elements


def _format_node(layers: list[str], index: int) -> str:
    return (
        "Roto {\n inputs 0\n output alpha\n cliptype none\n curves {{{v x3f99999a}\n  {f 0}\n  {n\n   {layer Root\n"
        "    {f 512}\n    {t 0 0}\n    {a}\n" + "\n".join(layers) + f"}}}}}}}}\n name Unwire_wires{index + 1}\n}}\n"
    )


def _format_layer(wire: Wire, elements: list[Element], geometry: Geometry, frames: range, offset: int) -> str:
    attributes = f"{WIRE_LAYER_ATTRIBUTE} 1{'' if wire.enabled else ' vis 0'}"
    lines = [f"    {{layer {quote_word(wire.name)}\n     {{f 512}}\n     {{t 0 0}}\n     {{a {attributes}}}"]
    # A Nuke shape has one lifetime, so an element is written once for each of its ranges.
    parts = [(element, span) for element in elements for span in intersect_ranges(wire.lifetime, element.lifetime)]
    for number, (element, span) in reversed(list(enumerate(parts, 1))):
        active = [frame for frame in frames if frame in span]
        name = wire.name if len(parts) == 1 else f"{wire.name}_{number}"
        lines.append(_format_shape(name, element, span, active or [frames[0]], geometry, offset))
    return "\n".join(lines) + "}"


def _sample_poses(mark: Mark, frames: range) -> list[Pose]:
    """Return the pose on each of `frames`. Nuke requires the same vertex count on all of them."""
    closed = isinstance(mark, Shape)
    poses = [pose(mark, frame) for frame in frames]
    for end, step in ((0, 1), (-1, -1)) if len(frames) > 2 else ():
        if is_lost(mark, frames[end]):
            # Extrapolate past the end of the track, as the rasteriser does.
            adjacent_index = end + (1 if is_lost(mark, frames[end + 2 * step]) else 2) * step
            current, adjacent = pair_poses([poses[end + step], poses[adjacent_index]], closed)
            poses[end] = interpolate_poses(current, adjacent, -1)._replace(opacity=current.opacity)
    outlines = [state.outline for state in poses]
    for index in range(1, 0 if closed else len(outlines)):
        if is_opposite_direction(outlines[index - 1], outlines[index]):
            outlines[index] = reverse_curve(outlines[index])
    edges = [state.edge or outline for state, outline in zip(poses, outlines, strict=True)]
    counts = {len(curve) for curve in outlines + edges}
    # A per-vertex feather becomes a feather curve, which needs dense vertices.
    uneven = closed and any(len({v.feather for v in state.outline}) > 1 and not state.edge for state in poses)
    if len(counts) > 1 or uneven:
        count = max(max(counts) * (4 if uneven else 1), _MIN_SEGMENTS)
        outlines, edges = ([resample_curve(curve, count, closed) for curve in curves] for curves in (outlines, edges))
    return [Pose(outline, edge, state.opacity) for outline, edge, state in zip(outlines, edges, poses, strict=True)]


def _format_shape(
    name: str, element: Element, lifetime: FrameRange, active: list[int], geometry: Geometry, offset: int
) -> str:
    mark = element.mark
    is_static = isinstance(mark, Stroke) or len(mark.keys) + len(mark.tracked) == 1
    frames = range(active[0], active[0] + 1) if is_static else range(active[0] - 1, active[-1] + 2)
    poses = _sample_poses(mark, frames)
    curves = np.array([(state.outline, state.edge) for state in poses]) * [1, -1, 1, 1, 1, -1, 1, -1]
    curves[..., 1] += geometry.display.height
    opacities = np.array([state.opacity for state in poses])
    holds = np.array([is_held(mark, frame) for frame in frames])
    holds[:-1] &= np.diff(curves, axis=0).any(axis=(1, 2, 3))
    holds[-1] = False
    key_indices = select_key_indices(curves, opacities, holds)
    times, modes = np.array(frames)[key_indices] + offset, np.where(holds[key_indices], _HOLD, _LINEAR)
    outline, edge = curves[key_indices, 0], curves[key_indices, 1]

    def format_keys(values: Doubles) -> str:
        return _format_value(times, values, modes)

    attributes = [f"opc {_format_value(times, opacities[key_indices], np.full(len(key_indices), _LINEAR))}"]
    if element.erase:
        attributes.append("r 0 g 0 b 0 a 0")
    if lifetime != ALWAYS:
        lifetime_type = 1 if lifetime.first is None else 3 if lifetime.last is None else 4
        ends = [end + offset for end in (lifetime.first, lifetime.last) if end is not None]
        attributes.append(f"ltt {lifetime_type} ltn {ends[0]} ltm {ends[-1]}")
    sizes = [""] * outline.shape[1]
    if isinstance(mark, Shape):
        attributes.append(f"inv {int(mark.inverted)}")
        feather = outline[..., 3]
        if np.ptp(feather, axis=1).any() and np.array_equal(edge, outline):
            edge = _build_feather_curve(outline, geometry.pixel_aspect)
        else:
            attributes.append(f"fx {format_keys(feather.mean(axis=1))} fy {format_keys(feather.mean(axis=1))}")
    else:
        caps = (mark.start_cap, mark.end_cap) if isinstance(mark, Spline) else ("round", "round")
        # Vertex widths multiply the shape's width, so that one knob widens the whole wire.
        width = max(round(float(outline[..., 2].max()), 1), 0.1)
        start_cap, end_cap = (int(cap == "square") for cap in caps)
        attributes.append(f"osbe {start_cap} osee {end_cap} osw {_format_hex(width)} osf 0")
        sizes = [
            f"{{a osw {format_keys(v[:, 2] / width)} osf {format_keys(v[:, 3])}}} " for v in outline.swapaxes(0, 1)
        ]
    edge[..., :2] -= outline[..., :2]
    shape_flags, curve_flags = _CLOSED_FLAGS if isinstance(mark, Shape) else _OPEN_FLAGS
    texts = []
    for curve, labels in ((outline, sizes), (edge, [""] * len(sizes))):
        points = [
            f"{{{label if x == 0 else ''}{format_keys(vertex[:, x])} {format_keys(vertex[:, x + 1])}}}"
            for vertex, label in zip(curve.transpose(1, 0, 2), labels, strict=True)
            for x in (4, 0, 6)
        ]
        texts.append(f"{{cc\n        {{f {curve_flags}}}\n        {{p\n         " + "\n         ".join(points) + "}}")
    return (
        f"     {{curvegroup {quote_word(name)} {shape_flags} bezier\n      {{{texts[0]}\n       {texts[1]}}}\n"
        f"      {{t 0 0}}\n      {{a {' '.join(attributes)}}}}}"
    )


def _build_feather_curve(outline: Doubles, pixel_aspect: float) -> Doubles:
    """Return `outline`, which is [key, vertex, field], offset outwards by each vertex's feather."""
    positions, incoming, outgoing = (outline[..., x] * pixel_aspect + 1j * outline[..., x + 1] for x in (0, 4, 6))
    previous, following = np.roll(positions, 1, axis=1), np.roll(positions, -1, axis=1)
    tangent = np.where(np.abs(outgoing - incoming) > 1e-6, outgoing - incoming, following - previous)
    orientation = np.sign((positions.conj() * following).imag.sum(axis=1, keepdims=True))
    outward = -1j * np.exp(1j * np.angle(tangent)) * orientation
    offset_points = positions + outward * outline[..., 3]
    scale = np.abs(np.roll(offset_points, -1, axis=1) - offset_points) / np.maximum(np.abs(following - positions), 1e-6)
    edge = outline.copy()
    for x, pairs in ((0, offset_points), (4, incoming * np.roll(scale, 1, axis=1)), (6, outgoing * scale)):
        edge[..., x], edge[..., x + 1] = pairs.real / pixel_aspect, pairs.imag
    return edge


def _format_value(times: Doubles, values: Doubles, modes: Doubles) -> str:
    if not np.ptp(values):
        return _format_hex(values[0])
    slopes = np.pad(np.diff(values) / np.diff(times), 1)
    keys = zip(times.tolist(), values.tolist(), slopes[:-1].tolist(), slopes[1:].tolist(), modes.tolist(), strict=True)
    texts = (f"{{{t} {_format_hex(v)} {_format_hex(a)} 1 {_format_hex(b)} 1 {mode}}}" for t, v, a, b, mode in keys)
    return "{" + " ".join(texts) + "}"


def _format_hex(format_keys: float) -> str:
    return "x" + struct.pack(">f", format_keys).hex() if format_keys else "0"
