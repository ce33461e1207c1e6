"""The header and channels of a movie's frame, in the form that `plates.image` gives for an image file."""

import numpy as np

from unwire.imaging.window import Geometry, Pixels, Window
from unwire.plates.colour import find_encoding
from unwire.plates.image import Header, Part
from unwire.plates.movie.frame_path import MOVIE_FORMAT, MovieFramePath
from unwire.plates.movie.pixels import convert_frame
from unwire.plates.movie.reader import open_movie
from unwire.plates.samples import from_float

_MAX_CODE = 2**16 - 1


def describe_frame(path: MovieFramePath, frame: int | None) -> Header:
    """The samples are 16-bit at any bit depth, because 8-bit RGB cannot hold what 8-bit YCbCr decodes to."""
    picture = open_movie(path).picture_format
    window = Window(0, 0, picture.width, picture.height)
    types = ("uint16",) * len(picture.channels)
    part = Part("", Geometry(window, window, picture.pixel_aspect), picture.channels, types, 16, decoder=MOVIE_FORMAT)
    return Header(path, frame, MOVIE_FORMAT, (part,), picture.colourspace, picture.has_ringing, picture.frame_rate)


def decode_frame(header: Header) -> Pixels:
    """Return every channel: 16-bit codes, or scene-linear half floats if `header.linearised_from` is set."""
    assert isinstance(header.path, MovieFramePath)
    movie = open_movie(header.path)
    pixels = convert_frame(movie.read_frame(header.path.frame_index), movie.picture_format)
    if header.linearised_from is None:
        return np.rint(pixels.clip(0, 1, out=pixels) * np.float32(_MAX_CODE)).astype(np.uint16)
    pixels[..., :3] = find_encoding(header.linearised_from).to_linear(pixels[..., :3])
    return from_float(pixels, np.dtype(np.float16), 16)
