"""Evaluates a Nuke shape's points, attributes and transforms."""

from dataclasses import dataclass

import numpy as np

from unwire.imaging.window import Geometry
from unwire.roto.chords import Doubles
from unwire.roto.formats.curves import Sampler, UnsupportedError, Value
from unwire.roto.formats.nuke_tree import ControlPoint, Node
from unwire.roto.formats.scene import Item, Outline, build_pixel_matrix, build_transform, project_to_plane

_ADDITIVE_MODES = (0, 1, 7)
"""Over, max and plus."""
_MINUS = 12
_BACKGROUND = 2
_DEFAULT_TRANSFORM = [0.0] * 9 + [1.0] * 3 + [0.0] * 7 + np.eye(4).ravel().tolist()


@dataclass(kw_only=True)
class NukeItem(Item):
    node: Node
    layers: list[Node]
    """The enclosing layers, root first."""

    @property
    def is_subtractive(self) -> bool:
        """Whether it can reduce the alpha below it, in a supported blending mode or not."""
        return self._is_eraser or self._get("bm", 0) not in _ADDITIVE_MODES

    @property
    def restores_input(self) -> bool:
        """Whether it is an eraser, which restores the node's input. With a source offset it is a clone brush."""
        return self._get("src", 0) == _BACKGROUND and self._get("stx", 0) == self._get("sty", 0) == 0

    @property
    def _is_eraser(self) -> bool:
        return self._get("bm", 0) == 0 and (self.restores_input or self._get("a", 1) == 0)

    def _get(self, name: str, default: float) -> Value:
        return self.node.attributes.get(name, float(default))

    def sample_opacity(self, sampler: Sampler) -> Doubles:
        nodes = [*self.layers, self.node]
        opacity = np.ones(1)
        for node in nodes:
            opacity = opacity * (sampler.sample_value(node.attributes.get("vis", 1.0), "its visibility") >= 0.5)
            if not opacity.any():
                return opacity
        for node in nodes:
            if node.error:
                raise UnsupportedError(
                    node.error if node in (self.node, nodes[0]) else f'layer "{node.name}": {node.error}'
                )
            is_active = _sample_lifetime(node, sampler)
            node_opacity = sampler.sample_value(node.attributes.get("opc", 1.0), "its opacity").clip(0, 1)
            opacity = opacity * is_active * node_opacity
        return opacity if self._is_eraser else opacity * sampler.sample_value(self._get("a", 1), "its alpha").clip(0, 1)

    def sample_outline(self, sampler: Sampler, geometry: Geometry) -> Outline:
        node = self.node
        if sampler.sample_constant(self._get("bm", 0), "its blending mode") not in (*_ADDITIVE_MODES, _MINUS):
            raise UnsupportedError("its blending mode is none of over, max, plus and minus")
        for layer in self.layers:
            if layer.attributes.get("bm", 0) not in _ADDITIVE_MODES or layer.attributes.get("inv", 0) != 0:
                raise UnsupportedError(
                    f'layer "{layer.name}" is inverted or does not add; set that on its shapes instead'
                )
        image_format = self.resolve_format(geometry)
        matrix = np.eye(4)[None]
        for ancestor in (*self.layers, node):
            matrix = matrix @ _sample_matrix(ancestor, sampler, image_format.resolve_pixel_aspect(geometry))
        to_pixels = build_pixel_matrix(geometry, image_format)
        outline = Outline("stroke", _sample_positions(node.points, sampler), to_pixels @ project_to_plane(matrix))
        outline.inverted = sampler.sample_constant(self._get("inv", 0), "its inversion") != 0
        if self.kind == "stroke":
            self._apply_brush(outline, sampler)
        else:
            self._apply_spline(outline, sampler)
        width_scale = image_format.compute_width_scale(geometry)
        outline.feather = outline.feather * width_scale
        outline.width = None if outline.width is None else outline.width * width_scale
        return outline

    def _apply_brush(self, outline: Outline, sampler: Sampler) -> None:
        if self._get("ws", 0) != 0 or self._get("we", 1) != 1:
            raise UnsupportedError("it is only partly drawn, with write-on")
        size = sampler.sample_value(self._get("bs", 25), "its brush size")[:, None]
        if sampler.sample_constant(self._get("ds", 0), "its dynamic size"):
            pressures = [(*point.values, 1.0, 1.0, 1.0)[2] for point in self.node.points]
            size = size * sampler.sample_values(pressures, "a point").clip(0, 1)
        hardness = sampler.sample_value(self._get("h", 0.2), "its hardness")[:, None].clip(0, 1)
        outline.width, outline.feather = size * hardness, size * (1 - hardness) / 2

    def _apply_spline(self, outline: Outline, sampler: Sampler) -> None:
        node = self.node
        if node.basis not in ("bezier", "bspline"):
            raise UnsupportedError("it is neither a Bezier nor a B-spline")
        outline.basis = "bezier" if node.basis == "bezier" else "bspline"
        handle_count = 3 if node.basis == "bezier" else 1
        if len(node.points) % handle_count or len(node.feather) not in (0, len(node.points)):
            raise UnsupportedError("its points, tangents and feather points do not pair up")
        vertices = node.points[handle_count // 2 :: handle_count]

        def sample_vertices(name: str, default: float, label: str) -> Doubles:
            return sampler.sample_values([vertex.attributes.get(name, float(default)) for vertex in vertices], label)

        outline.points = _make_absolute(outline.points, handle_count)
        if node.basis == "bspline":
            outline.weights = sample_vertices("t", 1, "a tension") ** 2
            outline.repeats = sample_vertices("rp", 1, "a repeat")
        enabled = sampler.sample_value(self._get("fo", 1), "its feather")[:, None] != 0
        feather_x, feather_y = (
            sampler.sample_value(self._get(name, 0), "its feather")[:, None] for name in ("fx", "fy")
        )
        outline.feather = np.where(np.abs(feather_x) > np.abs(feather_y), feather_x, feather_y) * enabled
        if node.feather and enabled.any():
            centres = outline.points[:, :, handle_count // 2, None]
            edge = _make_absolute(_sample_positions(node.feather, sampler), handle_count) + centres
            outline.edge = np.where(enabled[..., None, None], edge, outline.points)
        if not node.closed:
            width = sampler.sample_value(self._get("osw", 10), "its width")[:, None]
            outline.width = width * sample_vertices("osw", 1, "a width")
            feather = sampler.sample_value(self._get("osf", 0), "its feather")[:, None] + sample_vertices(
                "osf", 0, "a feather"
            )
            outline.feather = outline.feather + feather * enabled
            start, end = (sampler.sample_constant(self._get(name, 0), "an end cap") for name in ("osbe", "osee"))
            outline.caps = ("square" if start else "round", "square" if end else "round")


def _sample_positions(points: list[ControlPoint], sampler: Sampler) -> Doubles:
    """Return [time, point, 1, xy]. Nuke omits trailing zeros."""
    if not points:
        raise UnsupportedError("it has no points")
    pairs = [value for point in points for value in (*point.values, 0.0, 0.0)[:2]]
    return sampler.sample_values(pairs, "a point").reshape(-1, len(points), 1, 2)


def _make_absolute(positions: Doubles, handle_count: int) -> Doubles:
    points = positions.reshape(len(positions), -1, handle_count, 2).copy()
    if handle_count == 3:
        points[:, :, ::2] += points[:, :, 1:2]
    return points


def _sample_lifetime(node: Node, sampler: Sampler) -> Doubles:
    lifetime_type = sampler.sample_constant(node.attributes.get("ltt", 0.0), "its lifetime")
    if lifetime_type == 0:
        return np.ones(1)
    first, last = (sampler.sample_constant(node.attributes.get(end, 0.0), "its lifetime") for end in ("ltn", "ltm"))
    bounds = {1.0: (-np.inf, last), 2.0: (first, first), 3.0: (first, np.inf), 4.0: (first, last)}
    if lifetime_type not in bounds:
        raise UnsupportedError(f"its lifetime is of the unknown type {lifetime_type:g}")
    start, end = bounds[lifetime_type]
    sampler.record_keys(*filter(np.isfinite, (start - 1, end + 1)))
    return ((sampler.times >= start) & (sampler.times <= end)).astype(np.float64)


def _sample_matrix(node: Node, sampler: Sampler, pixel_aspect: float) -> Doubles:
    label = f'the transform of layer "{node.name}"' if node.kind == "layer" else "its transform"
    if len(node.transform) > len(_DEFAULT_TRANSFORM):
        raise UnsupportedError(f"{label} has more values than Nuke writes")
    if all(isinstance(value, float) for value in node.transform) and len(node.transform) <= 3:
        return np.eye(4)[None]  # A pivot alone is the identity, and is the common case.
    slots = sampler.sample_values(node.transform + _DEFAULT_TRANSFORM[len(node.transform) :], label)
    if slots[:, 5:8].any() or slots[:, 13:19].any():
        raise UnsupportedError(f"{label} rotates in 3D, skews in y or changes the default order")
    if pixel_aspect != 1 and slots[:, [8, 12]].any():
        raise UnsupportedError(
            f"{label} rotates or skews, and how Nuke does that on anamorphic pixels is not known; bake it to the points"
        )
    transform = build_transform(slots[:, 0:2], slots[:, 3:5], slots[:, 8], slots[:, 9:11], slots[:, 12])
    extra = slots[:, 19:].reshape(-1, 4, 4)
    if not np.allclose(extra @ transform, transform @ extra, rtol=1e-7, atol=1e-7):
        raise UnsupportedError(
            f"{label} has an extra matrix and a transform, whose order in Nuke is not known; give each its own layer"
        )
    return extra @ transform
