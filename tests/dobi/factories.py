"""Helpers that check whether output pixels are exact copies of plate pixels."""

import numpy as np


def _view_as_bytes(pixels):
    pixels = np.ascontiguousarray(pixels)
    return pixels.view(f"V{pixels.shape[-1] * pixels.itemsize}")[..., 0]


def compute_match_fraction(pixels, candidates):
    """Return the fraction of `pixels` [count, channels] that are bit-identical to a pixel in `candidates`."""
    assert len(pixels)
    return np.isin(_view_as_bytes(pixels), _view_as_bytes(np.concatenate(candidates))).mean()


def read_unmasked_pixels(shot):
    """Return each frame's pixels outside its matte."""
    return [shot.read("plate", frame)[~hole] for frame, hole in shot.holes.items()]


def compute_copied_fraction(shot, frame):
    return compute_match_fraction(shot.read("clean", frame)[shot.holes[frame]], read_unmasked_pixels(shot))
