"""The parsers' common output: shapes that can be sampled at any time, in stacking order, bottom first."""

import abc
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from unwire.imaging.window import Geometry
from unwire.roto.chords import Doubles
from unwire.roto.formats.curves import Sampler, UnsupportedError
from unwire.roto.formats.image_format import ImageFormat
from unwire.shot.marks import MAX_POINTS

MAX_LAYER_DEPTH = 64
DEPTH_MESSAGE = f"nested more than {MAX_LAYER_DEPTH} layers deep"

Kind = Literal["open spline", "closed shape", "stroke"]


@dataclass
class Outline:
    """A shape over time. The first axis of each array is time, with length 1 if the array is constant."""

    basis: Literal["bezier", "bspline", "xspline", "stroke"]
    points: Doubles
    """[time, point, handle, xy]. A Bezier's handles are incoming, position and outgoing, all absolute."""
    matrix: Doubles
    """[time, 3, 3], from file coordinates to shot file pixels, for column vectors."""
    width: Doubles | None = None
    """[time, point]. None if the file does not specify it in pixels."""
    feather: Doubles = field(default_factory=lambda: np.zeros((1, 1)))
    edge: Doubles | None = None
    """The feather curve, laid out as `points`."""
    weights: Doubles = field(default_factory=lambda: np.ones((1, 1)))
    repeats: Doubles = field(default_factory=lambda: np.ones((1, 1)))
    shape_factors: Doubles = field(default_factory=lambda: np.ones((1, 1)))
    """[time, point], for an X-spline."""
    caps: tuple[str, str] = ("round", "round")
    inverted: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass
class Item(abc.ABC):
    path: tuple[str, ...]
    """The names of the enclosing groups, node and layers, then its own."""
    kind: Kind
    lowest_target: int | None = None
    """For a subtracting item, the index of the lowest item that it affects."""
    group: tuple[str, ...] | None = None
    """Items with the same `group` form one wire, named after this path."""
    image_format: ImageFormat | None = None
    """The format that a Nuke or Shake shape was drawn on. None means the plate's."""
    is_format_scalable: bool = True
    """False if `image_format` is not known to have the same framing as the plate."""
    target_ranges: tuple[range, ...] | None = None
    """The indices of the affected items. None means every item from `lowest_target` upwards."""

    @property
    def name(self) -> str:
        return "/".join(self.path)

    def resolve_format(self, geometry: Geometry) -> ImageFormat:
        """Return the format of its coordinates. Raises UnsupportedError if that cannot be mapped to the plate."""
        plate_format = ImageFormat(geometry.display.width, geometry.display.height)
        image_format = self.image_format or plate_format
        is_scalable = image_format.matches_proportions(geometry)
        if not image_format.has_plate_size(geometry) and not (self.is_format_scalable and is_scalable):
            hint = f", and --drawn-on {image_format} scales them" if is_scalable else ""
            raise UnsupportedError(
                f"it was drawn on {image_format}, but the plate is {plate_format}; "
                f"`unwire import --drawn-on {plate_format}` keeps its coordinates{hint}"
            )
        return image_format

    @abc.abstractmethod
    def sample_opacity(self, sampler: Sampler) -> Doubles:
        """Return [time], 0 where it is hidden or outside its lifetime. Raises UnsupportedError."""

    @abc.abstractmethod
    def sample_outline(self, sampler: Sampler, geometry: Geometry) -> Outline:
        """Return the shape at `sampler.times`. Raises UnsupportedError."""


def check_point_count(count: float) -> None:
    if count > MAX_POINTS:
        raise UnsupportedError(f"it has more than {MAX_POINTS:,} points")


def build_pixel_matrix(geometry: Geometry, image_format: ImageFormat | None = None) -> Doubles:
    """Return the matrix from Nuke or Shake pixels in `image_format`, y up, to shot file pixels."""
    scale_x, scale_y = image_format.compute_scale(geometry) if image_format else (1, 1)
    return np.array([[[scale_x, 0, 0], [0, -scale_y, geometry.display.height], [0, 0, 1]]], np.float64)


def build_transform(
    pivot: Doubles, translation: Doubles, degrees: Doubles, scale: Doubles, skew: Doubles | float = 0
) -> Doubles:
    """Return [time, 4, 4]: scale, skew and rotate (x towards y) about `pivot`, then translate. Pairs are [time, xy]."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    columns = (cos * scale[:, 0], (cos * skew - sin) * scale[:, 1], sin * scale[:, 0], (sin * skew + cos) * scale[:, 1])
    linear = np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 2, 2)
    shift = pivot + translation - (linear @ pivot[..., None])[..., 0]
    matrix = np.tile(np.eye(4), (len(shift), 1, 1))
    matrix[:, :2, :2], matrix[:, :2, 3] = linear, shift
    return matrix


def project_to_plane(matrix: Doubles) -> Doubles:
    """Return the 3x3 restriction of each 4x4 `matrix` to the plane z = 0."""
    return matrix[:, [0, 1, 3]][:, :, [0, 1, 3]]
