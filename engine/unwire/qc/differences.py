"""Exact pixel checks: changes outside the matte, and non-finite or negative values."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from unwire.imaging.masks import crop_mask, get_mask_bounds, max_pool_mask, subtract_mask
from unwire.imaging.window import Mask, Patch, Pixels, Window
from unwire.plates.image import read_channels
from unwire.plates.plate import PlateImage
from unwire.plates.samples import to_float
from unwire.plates.view_names import get_channel_view, list_header_views
from unwire.qc.findings import Finding, Severity
from unwire.qc.headers import match_parts

_CELL_SIZE = 32
_MAX_CLUSTERS = 3
_NEGATIVE_THRESHOLD = -0.005


def find_changes(first: Patch, second: Patch) -> Patch | None:
    """Return the mask of pixels that differ between two [rows, columns, channels] images, in their common window."""
    if (overlap := first.window.intersect_with(second.window)).is_empty:
        return None
    a, b = (np.ascontiguousarray(patch.pixels[overlap.get_slices_in(patch.window)]) for patch in (first, second))
    if a.dtype != b.dtype or a.shape != b.shape:
        a, b = (np.ascontiguousarray(x) for x in np.broadcast_arrays(to_float(a), to_float(b)))
    # Compare bit patterns first, for speed. Two NaNs, or +0 and -0, differ in bits but count as equal.
    indices = np.flatnonzero(a.view(f"u{a.itemsize}") != b.view(f"u{a.itemsize}"))
    before, after = a.ravel()[indices], b.ravel()[indices]
    return _build_mask(indices[(before != after) & ((before == before) | (after == after))], a.shape, overlap)


def find_alpha_changes(plate: PlateImage, result: PlateImage) -> Patch | None:
    """Return the mask of changed alpha values. None if the plate's alpha is constant, and so contains no wire."""
    if plate.alpha is None or result.layer.alpha is None:
        return None
    alpha = result.alpha or read_channels(result.header, result.layer.part, (result.layer.alpha,))
    return find_changes(plate.alpha, alpha)


def check_outside_matte(
    plate: PlateImage,
    result: PlateImage,
    changed: Patch | None,
    allowed: Patch | None,
    includes_view: Callable[[str | None], bool],
) -> list[Finding]:
    """Report changes outside `allowed`.

    `changed` is the colour layer's change mask. Other channels are compared here if `includes_view` accepts their view.
    """
    outside = subtract_mask(changed, allowed)
    findings = _report_clusters(outside, "outside", "block", "The picture has changed outside the matte")
    for name, expected, actual in _read_other_channels(plate, result, includes_view):
        if outside := subtract_mask(find_changes(expected, actual), allowed):
            message = f"Channel {name[:60]} has changed outside the matte"
            return findings + _report_clusters(outside, "outside", "block", message)
    return findings


def check_values(plate: Patch, result: Patch, changed: Patch | None, repair: Patch | None) -> list[Finding]:
    if result.pixels.dtype.kind != "f":
        return []
    non_finite = _find_non_finite(result)
    inherited = subtract_mask(subtract_mask(non_finite, changed), repair)
    introduced = subtract_mask(non_finite, inherited)
    findings = _report_clusters(introduced, "nan", "block", "There are NaN or infinite values")
    findings += _report_clusters(inherited, "nan", "warn", "The plate's own NaN or infinite values are still there")
    if repair and not (overlap := repair.window.intersect_with(result.window)).is_empty:
        inside = repair.extract_window(overlap)
        values = to_float(result.pixels[overlap.get_slices_in(result.window)][inside])
        negative = np.zeros_like(inside)
        negative[inside] = (values < _NEGATIVE_THRESHOLD).any(axis=1)
        if negative.any() and not (plate.pixels < 0).any():
            negative_mask = crop_mask(Patch(negative, overlap.x, overlap.y))
            message = "The repair has negative values, and the plate has none"
            findings += _report_clusters(negative_mask, "negative", "warn", message)
    return findings


def _find_non_finite(image: Patch) -> Patch | None:
    pixels = image.pixels
    # np.isfinite is not vectorised for float16.
    non_finite = pixels.view(np.uint16) & 0x7C00 == 0x7C00 if pixels.dtype == np.float16 else ~np.isfinite(pixels)
    return _build_mask(np.flatnonzero(non_finite), pixels.shape, image.window)


def _build_mask(sample_indices: Pixels, shape: tuple[int, ...], window: Window) -> Patch | None:
    if not len(sample_indices):
        return None
    mask = np.zeros(shape[:2], bool)
    mask.flat[sample_indices // shape[2]] = True
    return crop_mask(Patch(mask, window.x, window.y))


def _read_other_channels(
    plate: PlateImage, result: PlateImage, includes_view: Callable[[str | None], bool]
) -> Iterator[tuple[str, Patch, Patch]]:
    views = list_header_views(plate.header)
    for plate_index, result_index in match_parts(plate.header, result.header):
        plate_part, result_part = plate.header.parts[plate_index], result.header.parts[result_index]
        colour_channels = plate.layer.channels if plate_index == plate.layer.part else ()
        for pixel_type in dict.fromkeys(plate_part.types):
            index_pairs = [
                (index, result_part.channels.index(name))
                for index, name in enumerate(plate_part.channels)
                if plate_part.types[index] == pixel_type
                and index not in colour_channels
                and name in result_part.channels
                if includes_view(get_channel_view(plate_part, name, views))
            ]
            if index_pairs:
                plate_channels, result_channels = zip(*index_pairs, strict=True)
                plate_image = read_channels(plate.header, plate_index, plate_channels)
                result_image = read_channels(result.header, result_index, result_channels)
                for offset, index in enumerate(plate_channels):
                    name = ".".join(filter(None, (plate_part.name, plate_part.channels[index])))
                    channel = np.s_[..., offset : offset + 1]
                    before, after = (replace(x, pixels=x.pixels[channel]) for x in (plate_image, result_image))
                    yield name, before, after


def _report_clusters(mask: Patch | None, check: str, severity: Severity, message: str) -> list[Finding]:
    """Return a finding for each cluster of `mask`, largest first. The last one includes all remaining clusters."""
    if not mask:
        return []
    count, cells = cv2.connectedComponents(max_pool_mask(mask.pixels, _CELL_SIZE).view(np.uint8))
    order = np.argsort(-np.bincount(np.asarray(cells, np.int32).ravel())[1:], kind="stable")
    ranks = np.zeros(count, np.uint8)
    ranks[order + 1] = np.arange(1, count).clip(max=_MAX_CLUSTERS)
    height, width = mask.pixels.shape
    pixel_ranks = ranks.take(cells.astype(int)).repeat(_CELL_SIZE, axis=0).repeat(_CELL_SIZE, axis=1)[:height, :width]
    findings = []
    for rank in range(1, int(ranks.max()) + 1):
        cluster: Mask = mask.pixels & (pixel_ranks == rank)
        pixels = np.flatnonzero(cluster)
        y, x = divmod(int(pixels[len(pixels) // 2]), width)
        reason = f"{message}: {len(pixels):,} pixel{'' if len(pixels) == 1 else 's'}."
        box = get_mask_bounds(cluster).translate_by(mask.x, mask.y)
        findings.append(Finding(check, severity, reason, box, focus=(mask.x + x, mask.y + y)))
    return findings
