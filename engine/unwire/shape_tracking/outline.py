"""The geometry of a shape's key as an array of positions, which a tracker can move."""

from dataclasses import replace

import numpy as np

from unwire.imaging.window import Pixels
from unwire.shot import Key, Point, TrackedKey
from unwire.shot.marks import Offset

_DECIMALS = 2


def get_controls(key: Key) -> Pixels:
    """Return each point of the outline and then of the edge, followed by the ends of its two tangents, as x + yj."""
    controls = [
        complex(point.x, point.y) + complex(*(offset or (0, 0)))
        for point in (*key.points, *key.edge)
        for offset in (None, point.incoming, point.outgoing)
    ]
    return np.array(controls)


def create_tracked_key(key: Key, frame: int, controls: Pixels, confidence: float) -> TrackedKey:
    """Return `key` moved to `controls`, with its feathers and opacity."""

    def round_offset(position: complex) -> Offset:
        return round(position.real, _DECIMALS), round(position.imag, _DECIMALS)

    def move_point(point: Point, position: complex, incoming: complex, outgoing: complex) -> Point:
        x, y = round_offset(position)
        return replace(
            point,
            x=x,
            y=y,
            incoming=point.incoming and round_offset(incoming - position),
            outgoing=point.outgoing and round_offset(outgoing - position),
        )

    triples = controls.reshape(-1, 3).tolist()
    points = tuple(move_point(point, *triple) for point, triple in zip((*key.points, *key.edge), triples, strict=True))
    count = len(key.points)
    return TrackedKey(frame, points[:count], round(confidence, 2), key.opacity, points[count:])
