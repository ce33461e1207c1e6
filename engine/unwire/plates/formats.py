"""The output format for each plate format, and the error that format parsers raise."""

from unwire.errors import InputError
from unwire.plates.movie.frame_path import MOVIE_FORMAT

_SUFFIXES = {"openexr": (".exr", ".sxr"), "dpx": (".dpx",), "tiff": (".tif", ".tiff"), "png": (".png",)}
EXR_SUFFIXES = _SUFFIXES["openexr"]


class FormatError(ValueError):
    """The data is corrupt or uses an unsupported feature. `translate_read_errors` adds the path and frame."""


def get_result_format(plate_format: str) -> str:
    """The plate's own format, except that JPEG, which cannot be encoded without loss, becomes PNG."""
    return "png" if plate_format == "jpeg" else plate_format


def list_result_formats(plate_format: str) -> tuple[str, ...]:
    """The formats that can be compared with a plate in `plate_format`."""
    return tuple(_SUFFIXES) if plate_format == MOVIE_FORMAT else (plate_format, get_result_format(plate_format))


def check_output_suffix(plate_format: str, plate_name: str, output_suffix: str, output_name: str) -> None:
    """Raises InputError unless a plate in `plate_format` can be written to a name with lower-case `output_suffix`."""
    if plate_format == MOVIE_FORMAT:
        if not any(output_suffix in suffixes for suffixes in _SUFFIXES.values()):
            cause = "the result of a movie is an EXR, DPX, TIFF or PNG sequence; name it like clean.####.exr"
            raise InputError(cause, output_name)
        return
    result_format = get_result_format(plate_format)
    if result_format not in _SUFFIXES:
        cause = f"{plate_format.upper()} cannot be written back without loss; convert it to EXR, DPX, TIFF or PNG"
        raise InputError(cause, plate_name)
    if output_suffix not in _SUFFIXES[result_format]:
        reason = "the result keeps the plate's format"
        if result_format != plate_format:
            reason = f"{plate_format.upper()} is lossy and the result is {result_format.upper()}"
        raise InputError(f"{reason}, so its name must end in {_SUFFIXES[result_format][0]}", output_name)
