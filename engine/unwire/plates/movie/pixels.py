"""Converting a decoded frame to upright, full-range R'G'B' according to its tags.

The conversion is done here in float, because FFmpeg's scaler clips to the legal range and rounds to 15 bits.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from av.video.stream import VideoStream

from unwire.imaging.window import Floats, Pixels
from unwire.plates.formats import FormatError
from unwire.plates.orientation import UPRIGHT, is_transposed, to_display_order

# The keys of these tables are the code points of ITU-T H.273.
_BT709, _UNSPECIFIED, _BT601 = 1, 2, 6
_LUMA_WEIGHTS = {  # red, blue
    _BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    _BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
_TRANSFER_COLOURSPACES = {
    8: "linear",
    9: "log",
    10: "log",
    16: "Rec.2100-PQ - Display",
    18: "Rec.2100-HLG - Display",
}
_FULL_RANGE = 2
# By FFmpeg's chroma location: whether the first chroma sample is on the first column, and on the first row.
_COSITED_AXES = {0: (True, False), 1: (True, False), 2: (False, False), 3: (True, True), 4: (False, True)}
# By the signs of a display matrix's upper left 2x2 elements: the Exif orientation.
_ORIENTATIONS = {
    (1, 0, 0, 1): UPRIGHT,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_PLANAR_FORMAT = re.compile(r"(yuv[aj]?4[0-4][0-4]p|gbra?p|gray)((9|10|12|14|16)le)?")


class Planes(NamedTuple):
    """A decoded frame: Y, Cb, Cr or R, G, B or grey, then any alpha. `storage` gives its size and pixel format."""

    components: list[Pixels]
    bits: int
    storage: str


@dataclass(frozen=True)
class PictureFormat:
    """`width`, `height` and `pixel_aspect` are as displayed. `storage` describes the decoded frame.

    `luma_weights` are those of red and blue, and None for RGB or grey. `colourspace` names the tagged transfer.
    """

    width: int
    height: int
    pixel_aspect: float
    frame_rate: Fraction | None
    channels: tuple[str, ...]
    storage: str
    orientation: int
    luma_weights: tuple[float, float] | None
    is_full_range: bool
    cosited_axes: tuple[bool, bool]
    colourspace: str
    has_ringing: bool

    @property
    def identity(self) -> str:
        """What, besides a frame's compressed data, determines its result."""
        conversion = self.orientation, self.luma_weights, self.is_full_range, self.cosited_axes
        return repr((self.storage, self.pixel_aspect, *conversion))


def describe_picture(frame: av.VideoFrame, stream: VideoStream) -> PictureFormat:
    """A tag of `frame` takes precedence over that of the container."""
    pixel_format, decoder = frame.format, stream.codec_context
    if pixel_format.is_bayer or re.search(r"f(16|32)|xyz", pixel_format.name):
        raise FormatError(f"the pixel format {pixel_format.name} is not supported; convert the movie to EXR")
    is_yuv = _is_yuv(frame)
    matrix = decoder.colorspace if frame.colorspace == _UNSPECIFIED else frame.colorspace
    if matrix in (0, _UNSPECIFIED):
        matrix = _BT709 if frame.width >= 1280 or frame.height > 576 else _BT601
    if is_yuv and matrix not in _LUMA_WEIGHTS:
        raise FormatError(f"the colour matrix {matrix} (ITU-T H.273) is not supported; convert the movie to EXR")
    transfer = decoder.color_trc if frame.color_trc == _UNSPECIFIED else frame.color_trc
    is_full_range = frame.color_range == _FULL_RANGE or pixel_format.name.startswith("yuvj")
    # FFmpeg's RGB and grey formats are full range unless they are tagged otherwise.
    is_full_range |= not is_yuv and (not frame.color_range or pixel_format.has_palette)
    orientation = _read_orientation(frame)
    aspect = float(stream.sample_aspect_ratio or decoder.sample_aspect_ratio or 1)
    size, rate = (frame.width, frame.height), stream.guessed_rate or stream.average_rate
    has_alpha = any(component.is_alpha for component in pixel_format.components)
    return PictureFormat(
        *(size[::-1] if is_transposed(orientation) else size),
        pixel_aspect=1 / aspect if is_transposed(orientation) else aspect,
        frame_rate=Fraction(rate.numerator, rate.denominator) if rate else None,
        channels=tuple("RGBA" if has_alpha else "RGB"),
        storage=_describe_storage(frame),
        orientation=orientation,
        luma_weights=_LUMA_WEIGHTS[matrix] if is_yuv else None,
        is_full_range=is_full_range,
        cosited_axes=_COSITED_AXES.get(frame.chroma_location, (False, False)),
        colourspace=_TRANSFER_COLOURSPACES.get(transfer, "sRGB"),
        has_ringing=is_yuv and decoder.codec.lossy and not decoder.codec.intra_only,
    )


def _read_orientation(frame: av.VideoFrame) -> int:
    if (side_data := frame.side_data.get(SideDataType.DISPLAYMATRIX)) is None:
        return UPRIGHT
    signs = tuple(np.sign(np.frombuffer(side_data, np.int32)[[0, 1, 3, 4]]).tolist())
    if signs not in _ORIENTATIONS:
        raise FormatError(f"the movie is rotated by {frame.rotation} degrees; expected a multiple of 90")
    return _ORIENTATIONS[signs]


def convert_frame(frame: Planes, picture_format: PictureFormat) -> Floats:
    """Return [rows, columns, channels] with black at 0 and white at 1. Values outside that range are kept."""
    planes, bits = frame.components, frame.bits
    max_code, scale = 2**bits - 1, 2 ** (bits - 8)
    black, luma_span, chroma_span = 0, max_code, max_code
    if not picture_format.is_full_range:
        black, luma_span, chroma_span = 16 * scale, 219 * scale, 224 * scale
    colour = [plane.astype(np.float32) for plane in (planes[:3] if len(planes) > 2 else planes[:1] * 3)]
    if picture_format.luma_weights is None:
        pixels = (cv2.merge(colour) - np.float32(black)) / np.float32(luma_span)
    else:
        red, blue = picture_format.luma_weights
        green = 1 - red - blue
        luma = (colour[0] - np.float32(black)) / np.float32(luma_span)
        chroma = [(plane - np.float32(128 * scale)) / np.float32(chroma_span) for plane in colour[1:]]
        chroma = [_upsample_chroma(plane, luma.shape, picture_format.cosited_axes) for plane in chroma]
        green_row = [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green]
        matrix = np.array([[1, 0, 2 * (1 - red)], green_row, [1, 2 * (1 - blue), 0]], np.float32)
        pixels = cv2.transform(cv2.merge([luma, *chroma]), matrix)
    if "A" in picture_format.channels:
        pixels = np.dstack([pixels, planes[-1] / np.float32(max_code)])
    return np.ascontiguousarray(to_display_order(pixels, picture_format.orientation), np.float32)


def copy_planes(frame: av.VideoFrame) -> Planes:
    """The copy lets a cache free memory: a decoder keeps the buffers of its frames for as long as it is open."""
    storage, components = _describe_storage(frame), frame.format.components
    if not _PLANAR_FORMAT.fullmatch(frame.format.name):
        bits = max(component.bits for component in components)
        alpha = "a" * any(component.is_alpha for component in components)
        depth = "" if bits <= 8 else f"{bits}le" if bits in (10, 12) else "16le"
        frame = frame.reformat(format=(f"yuv{alpha}444p" if _is_yuv(frame) else f"gbr{alpha}p") + depth)
    bits = frame.format.components[0].bits
    planes = []
    for component in frame.format.components:
        plane = frame.planes[component.plane]
        rows = np.frombuffer(plane, "<u2" if bits > 8 else "u1").reshape(plane.height, -1)
        planes.append(rows[:, : plane.width].copy())
    return Planes(planes, bits, storage)


def _describe_storage(frame: av.VideoFrame) -> str:
    return f"{frame.width}x{frame.height} {frame.format.name}"


def _is_yuv(frame: av.VideoFrame) -> bool:
    return not (frame.format.is_rgb or frame.format.has_palette or len(frame.format.components) < 3)


def _upsample_chroma(plane: Floats, shape: tuple[int, ...], cosited_axes: tuple[bool, bool]) -> Floats:
    if plane.shape == shape:
        return plane
    transform = np.zeros((2, 3))
    for axis, is_cosited in enumerate(cosited_axes):
        factor = round(shape[1 - axis] / plane.shape[1 - axis])
        transform[axis, [axis, 2]] = 1 / factor, 0 if is_cosited else (1 / factor - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, transform, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
