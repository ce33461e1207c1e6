"""Resizing and warping images."""

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask


def downsample_image(pixels: Floats, factor: int) -> Floats:
    """Return the mean of each `factor` x `factor` block. `factor` must divide the width and the height."""
    size = (pixels.shape[1] // factor, pixels.shape[0] // factor)
    return pixels if factor == 1 else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def resize_square(pixels: Floats, size: int, interpolation: int = cv2.INTER_LINEAR) -> Floats:
    return cv2.resize(pixels, (size, size), interpolation=interpolation)


def warp_image(pixels: Floats, invalid_mask: Mask, flow: Floats) -> tuple[Floats, Mask]:
    """Sample a square image along `flow` [rows, columns, 2]. Return the samples and a mask of the valid ones."""
    axis = np.arange(len(pixels), dtype=np.float32)
    x, y = flow[..., 0] + axis, flow[..., 1] + axis[:, None]
    dilated_mask = cv2.dilate(invalid_mask.view(np.uint8), np.ones((3, 3), np.uint8))
    valid_mask = cv2.remap(dilated_mask, x, y, cv2.INTER_NEAREST, borderValue=1) == 0
    return cv2.remap(pixels, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), valid_mask
