"""A shot's thumbnail: one frame of its result, or else of its plate."""

import base64
import functools
import os

import cv2

from unwire.errors import InputError
from unwire.plates.display import DisplaySettings, DisplayTransform
from unwire.plates.file_properties import get_file_property
from unwire.plates.image import Header, read_header, translate_read_errors
from unwire.plates.plate import Plate, read_plate_image
from unwire.plates.resampled_view import fit_size, resample_window
from unwire.status.frames import OutputStatus
from unwire.status.model import ShotStatus

_MAX_SIZE = 256, 144
_JPEG_QUALITY = 80

_get_display_transform = functools.cache(DisplayTransform)


def make_thumbnail(output: OutputStatus, status: ShotStatus) -> str | None:
    """Return a JPEG in base64, of the frame with the worst finding or else the middle one, or None if unreadable."""
    plate = output.plate
    written = sorted(frame for state in ("rendered", "stale", "external") for frame in status.frames_by_state[state])
    frames = written or [frame for frame in status.frames if frame in plate] or plate.frames
    frame = status.qc.worst_frame if status.qc and status.qc.worst_frame in frames else frames[len(frames) // 2]
    assert frame is not None
    path = (output.output if written and output.output else plate.sequence).get_path(frame)

    def encode_frame() -> str:
        return _encode_image(read_header(path, frame) if written else plate.read_header(frame), plate)

    try:
        name = f"thumbnail {plate.encoding.identity} {plate.layer_name} {os.environ.get('OCIO', '')}"
        with translate_read_errors(path, frame):
            return get_file_property(path, name, encode_frame)
    except InputError:
        return None


def _encode_image(header: Header, plate: Plate) -> str:
    image = read_plate_image(header, plate.layer_name)
    size = fit_size(image.geometry, _MAX_SIZE)
    linear_rgb = resample_window(image.colour, plate.encoding, image.geometry.display, size)
    transform = _get_display_transform()
    settings = DisplaySettings(*transform.get_default_view(plate.encoding))
    pixels = transform.transform_image(linear_rgb, plate.encoding, settings, object())
    return base64.b64encode(
        cv2.imencode(".jpg", pixels[..., :3], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    ).decode()
