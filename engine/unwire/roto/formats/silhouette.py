"""Parses Silhouette .fxs XML. The origin is the image centre, y points down, and the unit is the image height."""

import io
import re
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from unwire.errors import InputError
from unwire.imaging.window import Geometry
from unwire.roto.chords import Doubles
from unwire.roto.formats import scene
from unwire.roto.formats.curves import Interpolation, Sampler, UnsupportedError, Value, build_value, parse_decimal
from unwire.roto.formats.image_format import ImageFormat
from unwire.roto.formats.scene import DEPTH_MESSAGE, MAX_LAYER_DEPTH, Item, Kind, Outline, check_point_count

_INTERPOLATIONS = {"linear": Interpolation.LINEAR, "hold": Interpolation.HOLD, "catmullrom": Interpolation.CATMULL_ROM}
_NUMBER = re.compile(r"[^\s(),]+")
_PINS = {"ul": [0.0, 0.0], "ur": [1.0, 0.0], "lr": [1.0, 1.0], "ll": [0.0, 1.0]}
_BASES: dict[str, Literal["bezier", "bspline", "xspline"]] = {
    "bezier": "bezier",
    "bspline": "bspline",
    "xspline": "xspline",
}
_ADDING_MODES = ("add", "max", "")
_MAX_DEPTH = 3 * MAX_LAYER_DEPTH + 8


class _Object:
    """A layer or shape. Its numeric properties are parsed once and cached."""

    def __init__(self, element: Element, start_frame: float) -> None:
        self.element, self.start_frame = element, start_frame
        self.label = element.get("label", "")
        self.kind = element.get("type", "") if element.tag == "Object" else element.tag
        self.properties = {
            child.get("id"): child for path in ("Property", "Properties/Property") for child in element.iterfind(path)
        }
        self._cache: dict[str, list[Value]] = {}

    def find_values(self, name: str) -> list[Element]:
        """Return the key elements of property `name`, or its single value element."""
        match = self.properties.get(name)
        return [] if match is None else match.findall("Key") or match.findall("Value")[:1] or [match]

    def read_setting(self, name: str) -> str:
        """Return property `name` in lower case, or "animated" if its keys differ."""
        settings = {"".join(element.itertext()).strip().lower() for element in self.find_values(name)} or {""}
        return settings.pop() if len(settings) == 1 else "animated"

    def build_values(self, name: str, rows: list[list[float]]) -> list[Value]:
        """Return a value for each column of `rows`, which has one row for each key of property `name`."""
        if len({len(row) for row in rows}) > 1:
            raise UnsupportedError(f"the keys of its {name} differ in length")
        if len(rows) == 1:
            return list(rows[0])
        keys = self.find_values(name)
        times = [parse_decimal(key.get("frame")) + self.start_frame for key in keys]
        modes = [_INTERPOLATIONS.get(key.get("interp", "linear").lower(), Interpolation.OTHER) for key in keys]
        return [
            build_value(list(zip(times, column, modes, strict=True)), outgoing_only=True)
            for column in zip(*rows, strict=True)
        ]

    def sample_numbers(
        self, sampler: Sampler, name: str, default: list[float], lengths: tuple[int, ...] = ()
    ) -> Doubles:
        """Return [time, component] of the numeric property `name`."""
        if name not in self._cache:
            texts = ["".join(element.itertext()) for element in self.find_values(name)]
            rows = [_parse_numbers(text) or default for text in texts] or [default]
            if len(rows[0]) not in (len(default), *lengths):
                raise UnsupportedError(f'the {name} of "{self.label}" has {len(rows[0])} numbers')
            self._cache[name] = self.build_values(name, rows)
        return sampler.sample_values(self._cache[name], name)

    def sample_matrix(self, sampler: Sampler, image_ratio: float) -> Doubles:
        """[time, 4, 4]. `image_ratio` is the image's width in units of its height."""
        anchor, position, scale = (
            self.sample_numbers(sampler, f"transform.{name}", [default] * 2, (3,))[:, :2]
            for name, default in (("anchor", 0.0), ("position", 0.0), ("scale", 1.0))
        )
        rotation = self.sample_numbers(sampler, "transform.rotate", [0.0], (3,))
        if rotation[:, :-1].any():
            raise UnsupportedError(f'"{self.label}" rotates in 3D')
        rows = self.sample_numbers(sampler, "transform.matrix", np.eye(4).ravel().tolist()).reshape(-1, 4, 4)
        matrix = rows.transpose(0, 2, 1) @ scene.build_transform(anchor, position, rotation[:, -1], scale)
        pin = self._compute_corner_pin(sampler, image_ratio)
        if not np.allclose(pin @ matrix, matrix @ pin, rtol=1e-7, atol=1e-7):
            raise UnsupportedError(
                f'"{self.label}" has both a corner pin and another transform, and their order in Silhouette is not '
                "known; give each its own layer"
            )
        return pin @ matrix

    def _compute_corner_pin(self, sampler: Sampler, image_ratio: float) -> Doubles:
        """[time, 4, 4]: the homography that takes the image's corners to the pins, which are fractions of the image."""
        pins = [self.sample_numbers(sampler, f"transform.pin_{corner}", default) for corner, default in _PINS.items()]
        if all((pin == default).all() for pin, default in zip(pins, _PINS.values(), strict=True)):
            return np.eye(4)[None]

        def compute_projective_basis(fractions: Doubles) -> Doubles:
            """[time, 3, 3], taking the three axes and (1, 1, 1) to the corners in `fractions`, [time, xy, corner]."""
            corners = np.insert((fractions - 0.5) * [[image_ratio], [1]], 2, 1, axis=1)
            areas = np.stack([np.linalg.det(np.delete(corners, index, axis=2)) for index in range(4)], axis=1)
            if not (areas * np.sign(areas[:, :1]) > 1e-12).all():
                raise UnsupportedError(f'the corner pin of "{self.label}" is not a convex quadrilateral')
            return corners[..., :3] * (areas[:, None, :3] * [1, -1, 1] / areas[:, None, 3:])

        source = compute_projective_basis(np.array([list(_PINS.values())]).transpose(0, 2, 1))
        homography = compute_projective_basis(np.stack(np.broadcast_arrays(*pins), axis=2)) @ np.linalg.inv(source)
        matrix = np.insert(np.insert(homography / homography[:, 2:, 2:], 2, 0, axis=1), 2, 0, axis=2)
        matrix[:, 2, 2] = 1
        return matrix


@dataclass(frozen=True)
class _Session:
    image_format: ImageFormat
    start_frame: float


@dataclass(kw_only=True)
class _SilhouetteItem(Item):
    objects: list[_Object]
    """The enclosing layers, outermost first, then the shape."""
    session: _Session

    def sample_opacity(self, sampler: Sampler) -> Doubles:
        opacity = np.ones(1)
        if any(_parse_boolean(node.element.get("hidden", "")) for node in self.objects):
            return opacity * 0
        for node in self.objects:
            opacity = opacity * (node.sample_numbers(sampler, "opacity", [100.0])[:, 0] / 100).clip(0, 1)
        return opacity

    def sample_outline(self, sampler: Sampler, geometry: Geometry) -> Outline:
        *layers, shape = self.objects
        self._check_supported(layers, shape)
        paths = [element.find("Path") for element in shape.find_values("path")]
        keys = [path.findall("Point") for path in paths if path is not None]
        if not keys or len(keys) < len(paths) or not keys[0]:
            raise UnsupportedError("it has no points")
        check_point_count(len(keys[0]))
        if len({_parse_boolean(path.get("closed", "true")) for path in paths if path is not None}) > 1:
            raise UnsupportedError("it is open on some keys and closed on others")
        path_type = paths[0].get("type") if paths[0] is not None else ""
        type_name = shape.element.get("shape_type") or path_type or "unknown"
        basis = _BASES.get(type_name.lower())
        if basis is None:
            raise UnsupportedError(
                f"its spline type is {type_name[:20]}; export it for Nuke, which turns it into a Bezier"
            )
        handle_count = 3 if basis == "bezier" else 1

        def sample_points(rows: list[list[float]]) -> Doubles:
            return sampler.sample_values(shape.build_values("path", rows), "a point")

        points = sample_points([[x for point in key for x in _parse_point(point, handle_count)] for key in keys])
        image_format, display = self.session.image_format, geometry.display
        width_scale = image_format.compute_width_scale(geometry)
        image_ratio = image_format.width * image_format.resolve_pixel_aspect(geometry) / image_format.height
        to_pixels = [
            [display.width / image_ratio, 0, display.width / 2],
            [0, display.height, display.height / 2],
            [0, 0, 1],
        ]
        matrix = np.eye(4)[None]
        for node in self.objects:
            matrix = matrix @ node.sample_matrix(sampler, image_ratio)
        outline = Outline(
            basis,
            points.reshape(len(points), -1, handle_count, 2)[:, :, [1, 0, 2] if handle_count == 3 else [0]],
            np.array(to_pixels) @ scene.project_to_plane(matrix),
            inverted=_parse_boolean(shape.read_setting("invert")),
        )

        def sample_attribute(name: str) -> Doubles:
            return sample_points([[parse_decimal(point.get(name, "1")) for point in key] for key in keys])

        if basis == "bspline":
            outline.weights, outline.repeats = sample_attribute("weight"), sample_attribute("repeat")
        elif basis == "xspline":
            if any(abs(parse_decimal(point.get("weight", "1"))) > 1 for key in keys for point in key):
                raise UnsupportedError("the weight of an X-spline point is outside the range -1 to 1")
            outline.shape_factors = sample_attribute("weight").clip(-1, 1)
            outline.notes.append("Silhouette's X-spline formula is inferred, so check its matte between the points")
        softness = [node.sample_numbers(sampler, name, [0.0]) for node in self.objects for name in ("blur", "feather")]
        outline.feather = sum(map(np.abs, softness), outline.feather)
        outline.feather *= width_scale
        if outline.feather.any():
            outline.notes.append("its blur and feather became an outward feather of as many pixels")
        if shape.read_setting("capStyle") in ("flat", "square"):
            outline.caps = ("square", "square")
        return outline

    def _check_supported(self, layers: list[_Object], shape: _Object) -> None:
        if shape.kind != "Shape":
            raise UnsupportedError(f"it is a {shape.kind[:20]}, not a shape")
        if shape.read_setting("mode") not in (*_ADDING_MODES, "subtract"):
            raise UnsupportedError("its mode is none of Add, Max and Subtract")
        if shape.read_setting("invert") == "animated":
            raise UnsupportedError("its inversion changes during the shot")
        for layer in layers:
            is_inverted = layer.read_setting("invert") not in ("", "false", "0")
            if is_inverted or layer.read_setting("mode") not in _ADDING_MODES:
                raise UnsupportedError(
                    f'layer "{layer.label}" is inverted or does not add; set that on its shapes instead'
                )


def read(data: bytes) -> list[Item]:
    root = _parse_xml(data)
    if root.tag != "Silhouette":
        raise InputError(f"not a Silhouette shape file: the root element is <{root.tag[:40]}>")
    width, height, start_frame = (_read_attribute(root, name) for name in ("width", "height", "sessionStartFrame"))
    # Some exporters scale x by the plate's pixel aspect but omit the attribute.
    pixel_aspect = _read_attribute(root, "pixelAspect") if "pixelAspect" in root.attrib else None
    if min(width, height, 1 if pixel_aspect is None else pixel_aspect) <= 0:
        raise InputError("<Silhouette> needs a width, height and pixelAspect above zero")
    items: list[_SilhouetteItem] = []
    _collect_items(list(root), [], _Session(ImageFormat(width, height, pixel_aspect), start_frame), items)
    return list(items)


def _read_attribute(root: Element, name: str) -> float:
    try:
        return parse_decimal(root.get(name))
    except UnsupportedError:
        raise InputError(f"<Silhouette> needs a number for {name}") from None


def _parse_xml(data: bytes) -> Element:
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(data), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > _MAX_DEPTH:
                raise InputError(DEPTH_MESSAGE)
            root = element
    except DefusedXmlException:
        raise InputError("it declares XML entities, which no shape file needs") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"not valid XML: {error}") from None
    return root


def _collect_items(
    elements: list[Element], layers: list[_Object], session: _Session, items: list[_SilhouetteItem]
) -> None:
    """Appends the shapes of one layer. Silhouette composites in file order, so the last child is on top."""
    objects = [_Object(node, session.start_frame) for node in elements if node.tag in ("Layer", "Shape", "Object")]
    objects = [node for node in objects if node.kind != "Tracker"]
    first_index = len(items)
    for node in objects:
        first = len(items)
        if node.kind == "Layer":
            _collect_items(list(node.properties.get("objects", [])), [*layers, node], session, items)
        else:
            path = next((path for element in node.find_values("path") for path in element.iter("Path")), None)
            closed = path is None or _parse_boolean(path.get("closed", "true"))
            chain = [*layers, node]
            kind: Kind = "closed shape" if closed else "open spline"
            items.append(_SilhouetteItem(tuple(member.label for member in chain), kind, objects=chain, session=session))
        if node.read_setting("mode") not in _ADDING_MODES:
            for item in items[first:]:
                item.lowest_target = first_index


def _parse_boolean(text: str) -> bool:
    return text.strip().lower() in ("true", "1")


def _parse_numbers(text: str) -> list[float]:
    return [parse_decimal(token) for token in _NUMBER.findall(text)]


def _parse_point(point: Element, handle_count: int) -> list[float]:
    numbers = _parse_numbers(point.text or "")
    if len(numbers) not in (2, 2 * handle_count):
        raise UnsupportedError(f"one of its points has {len(numbers)} numbers, not {2 * handle_count}")
    return numbers * (2 * handle_count // len(numbers))
