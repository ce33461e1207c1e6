"""The thresholds and reason text of each image check. The thresholds were fitted on the training footage."""

from collections.abc import Callable
from dataclasses import dataclass

from unwire.qc.image_checks.seams import SHIFTS
from unwire.qc.image_checks.texture import BANDS


@dataclass(frozen=True)
class Rule:
    """The thresholds of a measurement, which has one column per variant of the defect, such as a slip direction.

    A wire of at least `min_tiles` tiles blocks if its median, minus `standard_errors`, reaches `median_limit`. A
    segment of `segment_tiles` tiles warns if all reach `warn_limit`, and blocks if all reach `block_limit`. The defect
    is not reported if a rule in `suppressed_by` blocks the same wire.
    `format_reason` takes the measurement and its column. Its text is part of the finding's id, and must not change.
    """

    check: str
    median_limit: float
    warn_limit: float
    block_limit: float
    format_reason: Callable[[float, int], str]
    segment_tiles: int = 2
    can_block: bool = True
    suppressed_by: tuple[str, ...] = ()
    min_tiles: int = 3
    standard_errors: float = 0
    cause: str | None = None


def _describe_slip(_: float, column: int) -> str:
    sides = ("right of", "left of"), ("below", "above")
    shifts = zip(SHIFTS[column].tolist(), sides, strict=True)
    offsets = [f"{abs(size)} px {side[size > 0]}" for size, side in shifts if size]
    return f"The repair has slipped: its picture lies about {' and '.join(offsets)} where it would join the plate."


def _describe_step(value: float, column: int) -> str:
    channel = ("", " in red", " in green", " in blue")[column % 4]
    return f"The repair is at least {value:.0%} {'brighter' if column < 4 else 'darker'}{channel} than the plate."


def _describe_gain(value: float, column: int) -> str:
    return _describe_step(value, 4 * column)


def _describe_grain(comparison: str) -> Callable[[float, int], str]:
    return lambda _, band: f"The repair has {comparison} {BANDS[band]} grain than the plate beside it."


NO_LIMIT = float("inf")
_PRIMARY = ("frozen", "slip", "blur", "step")
_EDGE = "The repair does not join the plate: its outline shows.".format
_FLICKER = "The repair changes {:.1f} times as much as the plate beside it.".format
_UNSTEADY = "Detail in the repair differs from both adjacent frames, {:.0f} times as much as around it.".format
_DETECTOR = "The detector picks out the repair, {:.0%} more surely than untouched picture.".format

# A rule must precede the rules that it suppresses.
RULES = {
    "frozen": Rule("frozen", 0.9, 0.93, 0.97, "The repair repeats another frame while the plate moves on.".format),
    "slip": Rule("slip", 0.5, 1.35, 1.7, _describe_slip),
    "blur": Rule("blur", 0.7, 0.78, 0.85, "The repair lacks {:.0%} of the fine detail beside it.".format),
    "step": Rule("colour", 0.02, 0.04, 0.15, _describe_step, 3),
    # On high-contrast texture a step is significant only over a long wire, not in a single tile.
    "gain": Rule(
        "colour", 0.028, 0.04, NO_LIMIT, _describe_gain, 0, suppressed_by=_PRIMARY, min_tiles=6, standard_errors=2
    ),
    "shade": Rule("colour", 0.05, 0.1, NO_LIMIT, _describe_step, 3, can_block=False, suppressed_by=(*_PRIMARY, "gain")),
    "grain": Rule("grain", 0.22, 0.4, 0.5, _describe_grain("less")),
    "noise": Rule("grain", 0.25, 0.6, 1.2, _describe_grain("more")),
    "edge": Rule("edge", 0.75, 1.0, 1.4, _EDGE, suppressed_by=_PRIMARY),
    "flicker": Rule("flicker", 1.6, 2.4, 4, _FLICKER, suppressed_by=_PRIMARY),
    "unsteady": Rule("damage", NO_LIMIT, 3.3, NO_LIMIT, _UNSTEADY, 1, False, (*_PRIMARY, "flicker"), cause="unsteady"),
    "detector": Rule("detector", 0.54, 0.78, NO_LIMIT, _DETECTOR, segment_tiles=3, can_block=False),
}
