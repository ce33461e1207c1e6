"""Encoding H.264 that browsers and RV play, with the colour tags of its display."""

import contextlib
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import Interpolation

from unwire.errors import InputError
from unwire.files import check_not_published, replace_atomically
from unwire.imaging.window import Pixels
from unwire.plates.formats import FormatError
from unwire.plates.movie.container import open_container
from unwire.plates.output_files import OutputState, check_replaceable

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov"}
_COMMENT = "unwire review"
# A short GOP without B-frames lets a player step backwards. The quality keeps grain.
_ENCODER_OPTIONS = {"crf": "15", "preset": "veryfast", "profile": "high", "g": "12", "bf": "0"}
_BT709, _LIMITED_RANGE = 1, 1
# The code points of ITU-T H.273, by what an OCIO display's name contains. The default is BT.709.
_PRIMARIES = {r"2020|2100": 9, r"p3.?dci|dci.?p3": 11, r"p3": 12}
_TRANSFERS = {r"pq|2084": 16, r"hlg": 18, r"srgb|display.?p3": 13, r"2\.2": 4}


def check_movie_path(path: Path, overwrite: bool) -> None:
    """Raise InputError unless `path` has a movie's suffix, and is new, a review movie, or to be overwritten."""
    if path.suffix.lower() not in _CONTAINERS:
        raise InputError("the movie's name must end in .mp4 or .mov", path)
    check_not_published(path)
    if path.is_file() and path.stat().st_size and not _is_review_movie(path):
        check_replaceable(OutputState.FOREIGN, path, None, overwrite)


def _is_review_movie(path: Path) -> bool:
    with contextlib.suppress(FormatError, OSError), open_container(path) as container:
        return container.metadata.get("comment") == _COMMENT
    return False


@contextlib.contextmanager
def open_movie_writer(
    path: Path, size: tuple[int, int], frame_rate: Fraction, *, title: str, display: str, first_frame: int
) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that appends a BGR frame of `size`, which must be even. `path` appears when the block ends."""
    primaries, transfer = (_match_tag(tags, display) for tags in (_PRIMARIES, _TRANSFERS))
    container_format, options = _CONTAINERS[path.suffix.lower()], {"movflags": "+faststart+write_colr"}
    with (
        replace_atomically(path) as temporary_path,
        av.open(str(temporary_path.absolute()), "w", container_format, options) as container,
    ):
        container.metadata.update(title=title.encode(errors="replace").decode(), comment=_COMMENT)
        stream = container.add_stream("libx264", frame_rate, options=_ENCODER_OPTIONS)
        stream.metadata["timecode"] = _format_timecode(first_frame, frame_rate)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt, encoder.sample_aspect_ratio = *size, "yuv420p", Fraction(1)
        encoder.colorspace, encoder.color_range = _BT709, _LIMITED_RANGE
        encoder.color_primaries, encoder.color_trc = primaries, transfer
        frame_count = 0

        def append_frame(pixels: Pixels) -> None:
            nonlocal frame_count
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24").reformat(
                format="yuv420p",
                dst_colorspace="itu709",
                dst_color_range=_LIMITED_RANGE,
                interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
            )
            frame.pts, frame.time_base = frame_count, 1 / frame_rate
            frame.colorspace, frame.color_primaries, frame.color_trc = _BT709, primaries, transfer
            container.mux(stream.encode(frame))
            frame_count += 1

        yield append_frame
        container.mux(stream.encode())


def _match_tag(tags: dict[str, int], display: str) -> int:
    return next((tag for pattern, tag in tags.items() if re.search(pattern, display, re.IGNORECASE)), _BT709)


def _format_timecode(frame: int, frame_rate: Fraction) -> str:
    """Return the timecode that counts `frame` frames, from which a player can number the movie as the plate."""
    seconds, frames = divmod(max(0, frame), round(frame_rate))
    return f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}:{frames:02d}"
