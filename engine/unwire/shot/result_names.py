"""The default file name of a result, for hosts, which cannot import `unwire.plates`."""

import re

MOVIE_SUFFIXES = frozenset(
    {".mov", ".mp4", ".m4v", ".mxf", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".ogv", ".y4m"}
)
MOVIE_NAME = re.compile(
    rf"(?P<stem>.+)(?P<suffix>{'|'.join(map(re.escape, sorted(MOVIE_SUFFIXES)))})"
    r"(?:@(?P<first_frame>-?[0-9]{1,9}))?(?:\s+[\[(]?(?P<range>-?[0-9][-0-9x, ]*)[\])]?\s*)?",
    re.IGNORECASE,
)
"""A movie's file name, then optionally the number of its first frame and a range: ``plate.mov@1001 1001-1010``."""


def get_result_name(plate_name: str) -> str:
    """`plate_name`, except that the result of a JPEG plate is a PNG, and that of a movie an EXR sequence."""
    movie = MOVIE_NAME.fullmatch(plate_name)
    if movie:
        return movie["stem"] + ".####.exr"
    return re.sub(r"\.jpe?g$", ".png", plate_name, flags=re.IGNORECASE)
