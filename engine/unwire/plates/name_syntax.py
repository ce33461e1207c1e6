"""The syntax of sequence file names, as Nuke, RV, Houdini and fileseq print them. Nothing here reads the disk."""

import re
from dataclasses import dataclass

DEFAULT_PADDING = 4
VIEW_TOKEN = re.compile(r"%[Vv](?![A-Za-z])")

_SPAN = r"\d{1,9}(?:--?\d{1,9}(?:x\d{1,9})?)?"
_RANGES = rf"{_SPAN}(?:, ?-?{_SPAN})*"
_PLACEHOLDER = re.compile(
    r"(?P<marks>[#@]*#[#@]*|@+(?=\.[^.]+$)|(?<![^._\d])@+(?=[._])|(?<=[._])\?+(?=[._]))"
    r"|%0?(?P<printf>\d{0,2})d|\$F(?P<houdini>\d?)(?![A-Za-z])"
)
# A hyphen is a sign only after a separator: in n-1-2#.exr it belongs to the prefix.
_SIGN = r"(?:(?<![^._ ])-)?"
_RANGE_BEFORE_PLACEHOLDER = re.compile(rf"{_SIGN}(?<!\d)(?<![._ ][vV]){_RANGES}$")
_BRACKETED_RANGE = re.compile(rf"\[(?P<range>-?{_RANGES})\]")
_BARE_RANGE = re.compile(r"(?<=\.)(?P<range>(?P<first>\d{1,9})-(?P<last>\d{1,9}))(?=\.[^.]+$)")
_TRAILING_RANGE = re.compile(rf"(?P<name>.*\.[A-Za-z]\w*)\s+[\[(]?(?P<range>-?{_RANGES})[\])]?\s*")
# Digits attached to a word are a frame number only if there are three or more, and never in a version: t02, v002.
_FINAL_NUMBER = re.compile(
    r"(?:(?<![^._])-\d+|(?:^|(?<=[._ -]))\d+|(?<![\dvV])\d{3,}|(?<=[A-Za-z][vV])\d{4,})(?=\.[^.]+$)", re.ASCII
)
_INNER_NUMBER = re.compile(r"(?<![^._])-?\d+(?=[._].*\.)", re.ASCII)


@dataclass(frozen=True)
class NamePattern:
    """A file name split at its frame number. `paddings` are the widths that it can mean, the default first."""

    prefix: str
    suffix: str
    paddings: tuple[int, ...]
    range_text: str | None = None


def split_trailing_range(name: str) -> tuple[str, str | None]:
    """Splits ``n.####.exr 1001-1002`` into the file name and the range. The range is None if there is none."""
    match = _TRAILING_RANGE.fullmatch(name)
    return (match["name"], match["range"]) if match else (name, None)


def parse_pattern(name: str) -> NamePattern | None:
    """The last placeholder or bracketed range in `name`, or None if it has neither."""
    if placeholders := list(_PLACEHOLDER.finditer(name)):
        return _parse_placeholder(name, placeholders[-1])
    if brackets := list(_BRACKETED_RANGE.finditer(name)):
        return _parse_range_field(name, brackets[-1])
    return None


def parse_bare_range(name: str) -> NamePattern | None:
    """Reads ``n.1001-1002.exr`` as a range. The same text can also be frame 1002 of ``n.1001-####.exr``."""
    match = _BARE_RANGE.search(name)
    if match and len(match["first"]) == len(match["last"]) and match["first"] < match["last"]:
        return _parse_range_field(name, match)
    return None


def split_single_frame(pattern: NamePattern) -> NamePattern | None:
    """Reads a number at the end of `pattern.prefix` as a one-frame range, as in fileseq's ``n.1001####.exr``."""
    match = None if pattern.range_text else re.search(r"(?<![^._])-?\d{1,9}$", pattern.prefix)
    if not match:
        return None
    paddings = (*pattern.paddings, DEFAULT_PADDING * pattern.paddings[0])
    return NamePattern(pattern.prefix[: match.start()], pattern.suffix, paddings, match[0])


def find_final_number(name: str) -> re.Match[str] | None:
    """The frame number directly before the extension."""
    return _FINAL_NUMBER.search(name)


def find_inner_numbers(name: str) -> list[re.Match[str]]:
    """Numeric fields that another field follows, such as 1001 in ``w.1001.left.exr``, the last one first."""
    return list(_INNER_NUMBER.finditer(name))[::-1]


def list_paddings(number: str) -> tuple[int, ...]:
    """The paddings that might print `number`, widest first: the frame before 1000 may be 0999 or 999."""
    return tuple(range(len(number), 0, -1))


def _parse_placeholder(name: str, placeholder: re.Match[str]) -> NamePattern:
    prefix, suffix, marks = name[: placeholder.start()], name[placeholder.end() :], placeholder["marks"] or ""
    nuke_padding = len(marks) or max(1, int(placeholder["printf"] or placeholder["houdini"] or 1))
    # In RV and fileseq, # is four digits and @ is one.
    rv_padding = nuke_padding + (DEFAULT_PADDING - 1) * marks.count("#")
    match = _RANGE_BEFORE_PLACEHOLDER.search(prefix)
    if match and match[0].lstrip("-").isdigit():
        # A single frame prints as n.1001#.exr, but the digits in take2#.exr and sh_010####.exr belong to the prefix.
        is_separated = prefix[: match.start()][-1:] in ("", ".", "_")
        match = match if is_separated and marks and marks.count("#") <= 1 else None
    if not match:
        return NamePattern(prefix, suffix, (nuke_padding, rv_padding) if marks == "#" else (nuke_padding,))
    paddings = (rv_padding, nuke_padding) if marks.count("#") == 1 else (nuke_padding, rv_padding)
    return NamePattern(prefix[: match.start()], suffix, paddings, match[0])


def _parse_range_field(name: str, match: re.Match[str]) -> NamePattern:
    first_number = re.split(r"(?<=\d)\D", match["range"])[0]
    return NamePattern(name[: match.start()], name[match.end() :], list_paddings(first_number), match["range"])
