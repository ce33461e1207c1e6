"""Drawing text in any script, with OpenCV's built-in font and, for characters that it lacks, the system's fonts."""

import functools
import itertools
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from unwire.imaging.window import Pixels

FONT_DIRECTORIES = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    os.environ.get("WINDIR", "C:/Windows") + "/Fonts",
)

_BUILT_IN_FONT = "sans"
_FONT_SUFFIXES = (".ttf", ".ttc", ".otf")
_WEIGHT = 450
_PROBE_SIZE = 24


def render_text(text: str, size: int, max_width: int) -> Pixels:
    """Return the coverage [rows, columns] of one line. A line wider than `max_width` is scaled down to fit."""
    runs = [(font, "".join(x for _, x in run)) for font, run in itertools.groupby(_assign_fonts(text), lambda x: x[0])]
    coverage = np.hstack([_draw_run(run, font, size) for font, run in runs or [(_BUILT_IN_FONT, "")]])
    if (scale := max_width / coverage.shape[1]) < 1:
        return cv2.resize(coverage, (max_width, max(1, round(len(coverage) * scale))), interpolation=cv2.INTER_AREA)
    return coverage


def _assign_fonts(text: str) -> Iterator[tuple[str, str]]:
    """Yield a font and text for each character. One that no font has is spelt as its code point, such as [U+955C]."""
    font = _BUILT_IN_FONT
    for character in unicodedata.normalize("NFC", text):
        category = unicodedata.category(character)
        if category in ("Cc", "Cs"):
            found = None
        elif category in ("Zs", "Cf") or (not character.isascii() and _has_glyph(font, character)):
            found = font  # A word stays in one font, so that its letters are shaped together.
        else:
            found = _find_font(character)
        font = found or _BUILT_IN_FONT
        yield font, character if found else f"[U+{ord(character):04X}]"


@functools.cache
def _find_font(character: str) -> str | None:
    if character.isascii() or _has_glyph(_BUILT_IN_FONT, character):
        return _BUILT_IN_FONT
    return next((font for font in _list_system_fonts(FONT_DIRECTORIES) if _has_glyph(font, character)), None)


@functools.cache
def _list_system_fonts(directories: tuple[str, ...]) -> list[str]:
    """Return the font files, upright sans-serif ones first."""
    paths = (path for directory in directories for path in Path(directory).expanduser().rglob("*"))

    def get_rank(name: str) -> tuple[object, ...]:
        is_styled = any(word in name.lower() for word in ("bold", "italic", "oblique", "mono", "thin", "light"))
        return is_styled, "sans" not in name.lower(), name

    # LastResort has a placeholder for every character.
    fonts = (str(path) for path in paths if path.suffix.lower() in _FONT_SUFFIXES and path.stem != "LastResort")
    return sorted(fonts, key=get_rank)


def _has_glyph(font: str, character: str) -> bool:
    """OpenCV draws a question mark for a missing glyph."""
    glyph = _draw_run(character, font, _PROBE_SIZE)
    placeholders = (_draw_run(text, font, _PROBE_SIZE) for text in ("?", "\U0010fffd"))
    return bool(glyph.any()) and not any(np.array_equal(glyph, placeholder) for placeholder in placeholders)


@functools.lru_cache(8)
def _open_font(font: str) -> cv2.FontFace:
    face = cv2.FontFace()
    return face if face.set(font) else cv2.FontFace(_BUILT_IN_FONT)


def _draw_run(text: str, font: str, size: int) -> Pixels:
    canvas = np.zeros((size * 3 // 2, 2 * size * (len(text) + 1)), np.uint8)
    (end, _), drawn = cv2.putText(canvas, text, (0, size * 11 // 10), (255,), _open_font(font), size, _WEIGHT)
    inked_columns = np.flatnonzero(drawn.any(axis=0))
    return drawn[:, : max(1, end, *(inked_columns[-1:] + 1))]
