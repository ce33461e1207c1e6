"""Small footage for the training and metrics tests."""

import cv2
import numpy as np

from unwire.imaging.window import Geometry, Window
from unwire.plates.write import write_exr


def make_panning_frames(count, seed=0, size=160):
    """8-bit frames of a texture that slides two pixels a frame."""
    rng = np.random.default_rng(seed)
    shape = (size, size + 2 * count, 3)
    texture = sum(sigma * cv2.GaussianBlur(rng.normal(size=shape), (0, 0), sigma) for sigma in (1.5, 6))
    texture = (128 + 90 * texture).clip(0, 255).astype(np.uint8)
    return np.stack([texture[:, 2 * t : 2 * t + size] for t in range(count)])


def write_images(pattern, frames, first=0):
    """`pattern` has a % format for the frame number. An EXR takes the values as they are; others take 8-bit RGB."""
    pattern.parent.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        path = pattern.with_name(pattern.name % number)
        frame = np.atleast_3d(frame)
        if path.suffix == ".exr":
            window = Window(0, 0, frame.shape[1], frame.shape[0])
            planes = np.moveaxis(frame, 2, 0).astype(np.float32)
            write_exr(
                path, dict(zip("RGB" if len(planes) == 3 else "A", planes, strict=True)), Geometry(window, window), {}
            )
        else:
            cv2.imwrite(str(path), frame[..., ::-1])
    return str(pattern)
