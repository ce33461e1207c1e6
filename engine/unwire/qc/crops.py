"""Image crops of the sites that the HTML report shows."""

from pathlib import Path

import cv2
import numpy as np

from unwire.files import replace_atomically
from unwire.imaging.filters import extract_fine_band
from unwire.imaging.statistics import compute_robust_deviation
from unwire.imaging.window import Floats, Patch, Pixels, Window
from unwire.plates.colour import SRGB, Encoding, find_encoding
from unwire.qc.crop_sites import CropSite
from unwire.qc.image_checks.frame_pair import tone_map

CROP_SIZE = 128
CROP_SUFFIXES = {"where": ".jpg", "before": ".png", "after": ".png", "grain": ".png", "heat": ".png"}
_THUMBNAIL_SIZE = 320
_MAX_GAIN = 8


def get_crop_path(directory: Path, site: CropSite, kind: str) -> Path:
    return directory / f"{site.key}-{kind}{CROP_SUFFIXES[kind]}"


def compute_crop_window(site: CropSite, data_window: Window) -> Window:
    x = max(data_window.x, min(site.focus[0] - CROP_SIZE // 2, data_window.right - CROP_SIZE))
    y = max(data_window.y, min(site.focus[1] - CROP_SIZE // 2, data_window.bottom - CROP_SIZE))
    return Window(x, y, CROP_SIZE, CROP_SIZE)


def write_crops(directory: Path, site: CropSite, plate: Patch, result: Patch, encoding: Encoding, heat: Patch) -> None:
    """Write one image of `site` for each key of CROP_SUFFIXES. The window of `heat` is the crop window."""
    before, after = (_decode_pixels(patch.extract_window(heat.window), encoding) for patch in (plate, result))
    # Defects in shadows and highlights are visible only after an exposure change. Both crops get the same gain.
    level = max(float(np.median(np.abs(before))), 1e-9)
    gain = np.float32(min(max(1, 0.06 / level), _MAX_GAIN, 0.7 / level))
    fine_band = extract_fine_band(tone_map(after))
    grain = 128 + fine_band * (28 / max(float(compute_robust_deviation(fine_band.reshape(-1, 3)).mean()), 0.2))
    displayed = _encode_for_display(after * gain)
    images = {
        "where": _make_thumbnail(result, encoding, heat.window),
        "before": _encode_for_display(before * gain),
        "after": displayed,
        "grain": grain.clip(0, 255).astype(np.uint8),
        "heat": _overlay_heat_map(displayed, heat.pixels),
    }
    for kind, image in images.items():
        with replace_atomically(get_crop_path(directory, site, kind)) as temporary_path:
            temporary_path.write_bytes(cv2.imencode(CROP_SUFFIXES[kind], image[..., ::-1])[1].tobytes())


def colourise_heat_map(heat: Floats) -> tuple[Pixels, Floats]:
    """Return 8-bit RGB from yellow to red, and the opacity of each pixel."""
    colours = np.stack([np.ones_like(heat), (1.25 - 1.25 * heat).clip(0, 0.9), np.zeros_like(heat)], axis=-1)
    return (colours * 255).astype(np.uint8), (1.5 * heat).clip(0, 0.85)


def _overlay_heat_map(image: Pixels, heat: Floats) -> Pixels:
    grey = 0.6 * image.mean(axis=2, keepdims=True)
    colours, opacity = colourise_heat_map(heat)
    return (grey + opacity[..., None] * (colours - grey)).astype(np.uint8)


def _decode_pixels(pixels: Pixels, encoding: Encoding) -> Floats:
    """Return scene-linear RGB, with magenta in place of NaN and Inf."""
    linear_rgb = encoding.to_linear(pixels)
    linear_rgb[~np.isfinite(linear_rgb).all(axis=2)] = 1, 0, 1
    return linear_rgb.clip(-1e12, 1e12)


def _encode_for_display(linear_rgb: Floats) -> Pixels:
    return np.rint(255 * find_encoding(SRGB).from_linear(linear_rgb.clip(0, 1), 3)).astype(np.uint8)


def _make_thumbnail(result: Patch, encoding: Encoding, window: Window) -> Pixels:
    step = max(1, max(result.pixels.shape[:2]) // _THUMBNAIL_SIZE)
    image = _encode_for_display(_decode_pixels(np.ascontiguousarray(result.pixels[::step, ::step]), encoding))
    x, y = window.x - result.x, window.y - result.y
    cv2.rectangle(image, (x // step, y // step), ((x + CROP_SIZE) // step, (y + CROP_SIZE) // step), (255, 210, 0), 2)
    return image
