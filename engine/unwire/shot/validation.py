"""Field validators for the shot model. They apply to values from files and from code."""

from __future__ import annotations

import numbers
import reprlib
from typing import Any, Sequence

from unwire.errors import InputError

MAX_FRAME = 2**31 - 1
MAX_PIXELS = 1e9


def make_validation_error(field: str, expected: str, value: object) -> InputError:
    return InputError(f'"{field}" must be {expected}, not {reprlib.repr(value)}')


def validate_number(field: str, value: Any, low: float = -MAX_PIXELS, high: float = MAX_PIXELS) -> float:
    """Return `value` as a float. Raises InputError unless it is from `low` to `high`, which excludes NaN."""
    is_real = type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))
    if not is_real or not low <= value <= high:
        raise make_validation_error(field, f"a number from {low:g} to {high:g}", value)
    return float(value) + 0.0  # Adding zero turns -0.0 into 0.0, so that equal values print alike.


def validate_integer(field: str, value: Any, low: int = -MAX_FRAME, high: int = MAX_FRAME) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high or value % 1:
        raise make_validation_error(field, "an integer" + (f" from {low} to {high}" if high < MAX_FRAME else ""), value)
    return int(float(value))


def validate_choice(field: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise make_validation_error(field, " or ".join(f'"{choice}"' for choice in choices), value)


def validate_flag(field: str, value: object) -> None:
    if not isinstance(value, bool):
        raise make_validation_error(field, "true or false", value)


def validate_text(field: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise make_validation_error(field, "text, and not empty", value)
    if any(character < " " or "\ud800" <= character <= "\udfff" for character in value):
        raise make_validation_error(field, "Unicode text without control characters", value)
    return value


def set_frozen_fields(instance: object, **fields: object) -> None:
    """Assign normalised `fields` to a frozen dataclass instance."""
    vars(instance).update(fields)
