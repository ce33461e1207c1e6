"""The frames on which a wire is tracked with low confidence."""

from typing import NamedTuple

from unwire.imaging.window import Window
from unwire.roto.tracking.report import LOW_CONFIDENCE_THRESHOLD
from unwire.shot import Paint, Shape, Spline, Wire


class UncertainWire(NamedTuple):
    name: str
    confidence: float
    bounds: Window


def find_low_confidences(wire: Wire) -> dict[int, float]:
    """Return, by frame, the lowest confidence of the wire's tracked keys where it is below the threshold."""
    elements = wire.source.elements if isinstance(wire.source, Paint) else ()
    marks = [(element.mark, element.lifetime) for element in elements if not element.erase]
    confidences: dict[int, float] = {}
    for mark, lifetime in [(wire.source, wire.lifetime), *marks]:
        if isinstance(mark, Spline | Shape):
            keyed_frames = {key.frame for key in mark.keys}
            for key in mark.tracked:
                is_lowest = key.confidence < confidences.get(key.frame, LOW_CONFIDENCE_THRESHOLD)
                if is_lowest and key.frame not in keyed_frames and key.frame in lifetime:
                    confidences[key.frame] = key.confidence
    return confidences
