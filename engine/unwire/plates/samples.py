"""Conversion between stored samples and float32. The integer range maps to 0..1."""

import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels
from unwire.kernels import compile_kernel

MAX_LINEAR_VALUE = 1e25  # Larger values count as invalid, because their sums would overflow.


@compile_kernel
def convert_half_to_float(halves: Pixels, floats: Floats) -> None:
    """Convert `halves`, a flat uint16 view of half floats, into `floats`. NumPy's conversion is not vectorised."""
    for index in range(len(halves)):
        bits = np.uint32(halves[index])
        exponent, magnitude = bits & 0x7C00, np.uint32((bits & 0x7FFF) << 13)
        bias = np.uint32(224 if exponent == 0x7C00 else 113 if exponent == 0 else 112)
        value = np.uint32(magnitude + (bias << 23)).view(np.float32) - np.float32(2.0**-14 if exponent == 0 else 0)
        floats[index] = np.uint32(np.float32(value).view(np.uint32) | ((bits & 0x8000) << 16)).view(np.float32)


def to_float(pixels: Pixels) -> Floats:
    """Return `pixels` as a new float32 array."""
    if pixels.dtype == np.float16:
        floats = np.empty(pixels.shape, np.float32)
        convert_half_to_float(pixels.ravel().view(np.uint16), floats.reshape(-1))
        return floats
    if pixels.dtype.kind == "u":
        return pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max)
    return pixels.astype(np.float32)


def from_float(values: Floats, dtype: np.dtype, bits: int) -> Pixels:
    """Quantise `values` to the nearest finite value of `dtype`. `bits` is the integer bit depth, such as 10."""
    if dtype.kind == "f":
        max_value = float(np.finfo(dtype).max)
        return values.clip(-max_value, max_value).astype(dtype)
    bits = min(bits, 8 * dtype.itemsize)
    return widen_codes(np.rint(values.astype(np.float64).clip(0, 1) * (2**bits - 1)).astype(dtype), bits)


def widen_codes(codes: Pixels, bits: int) -> Pixels:
    """Codes of `bits` bits scaled to the range of their unsigned type, by repeating their bits."""
    width = 8 * codes.itemsize
    samples = codes << (width - bits)
    while bits < width:
        samples |= samples >> bits
        bits *= 2
    return samples


def narrow_codes(samples: Pixels, bits: int) -> Pixels:
    """The inverse of `widen_codes`."""
    return samples >> (8 * samples.itemsize - bits)


def threshold_samples(pixels: Pixels, threshold: float) -> Mask:
    """Return the mask of `pixels` above a positive `threshold`, without converting them to float."""
    if pixels.dtype == np.float16:
        return pixels.view(np.int16) > np.float16(threshold).view(np.int16)
    return pixels > (int(threshold * np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else threshold)
