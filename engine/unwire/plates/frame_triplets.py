"""Iterates over (previous, current, next) frames of a plate, keeping only three in memory."""

import functools
from collections.abc import Callable, Iterable, Iterator

from unwire.imaging.window import Floats, Geometry, Patch
from unwire.plates.plate import Plate

Triplet = tuple[Floats, Floats, Floats]


def iterate_frame_triplets(
    plate: Plate, frames: Iterable[int], transform: Callable[[int, Floats], Floats] = lambda _, pixels: pixels
) -> Iterator[tuple[int, Geometry, Triplet]]:
    """Yield scene-linear RGB triplets over the current frame's data window.

    The current frame's pixels fill in wherever a neighbour has none. `transform` is applied once to each frame read.
    """

    @functools.lru_cache(3)
    def read_frame(frame: int) -> tuple[Geometry, Patch]:
        image = plate.read(frame)
        colour = image.colour
        return image.geometry, Patch(transform(frame, plate.encoding.to_linear(colour.pixels)), colour.x, colour.y)

    for frame in frames:
        before, (geometry, current), after = (
            read_frame(n if n in plate else frame) for n in range(frame - 1, frame + 2)
        )
        yield frame, geometry, (_pad_neighbour(before[1], current), current.pixels, _pad_neighbour(after[1], current))


def _pad_neighbour(neighbour: Patch, current: Patch) -> Floats:
    if neighbour.window == current.window:
        return neighbour.pixels
    pixels = current.pixels.copy()
    if not (overlap := neighbour.window.intersect_with(current.window)).is_empty:
        pixels[overlap.get_slices_in(current.window)] = neighbour.extract_window(overlap)
    return pixels
