"""Parses the `--points` option."""

import math
import re

from unwire.errors import InputError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SEPARATOR = r"[\s;,()\[\]{}]"
_PAIR = re.compile(rf"{_SEPARATOR}*({_NUMBER})(?:\s*,\s*|\s+)({_NUMBER})(?={_SEPARATOR}|$)")


def parse_points(text: str) -> list[tuple[float, float]]:
    """Parse formats such as ``10,20 30,40``, ``10, 20; 30, 40`` and ``[(10, 20), (30, 40)]``. Raises InputError."""
    remainder = text.replace("\N{MINUS SIGN}", "-")
    # A comma-separated group needs an even count: "10,5,20,5" is valid, and "10,5,20 30,5,40" is ambiguous.
    groups = [len(re.findall(_NUMBER, group)) for group in re.sub(r"\s*,\s*", ",", remainder).split()]
    points = []
    while match := _PAIR.match(remainder):
        points.append((float(match[1]), float(match[2])))
        remainder = remainder[match.end() :]
    has_odd_group = any(count > 1 and count % 2 for count in groups)
    is_finite = all(math.isfinite(x + y) for x, y in points)
    if has_odd_group or not is_finite or not re.fullmatch(f"{_SEPARATOR}*", remainder):
        excerpt = text if len(text) < 60 else text[:57] + "..."
        raise InputError(f'cannot read the points {excerpt!r}; write x,y for each, like "412,0 455.5,310 520,640"')
    return points
