"""Queries the NVIDIA driver. This needs no CUDA library, and is immediate on a machine without a GPU."""

import ctypes
import sys
from typing import NamedTuple

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_NO_DEVICE = 100


class Driver(NamedTuple):
    """`error_message` is why no GPU can be used, or None."""

    error_message: str | None
    expected: bool = True
    """False if there is no driver or it lists no GPU, in which case a CPU fallback needs no warning."""
    cuda: int = 0
    """The highest major CUDA version that the driver supports."""


def find_driver() -> Driver:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        return Driver("there is no NVIDIA driver", expected=False)
    version = ctypes.c_int()
    code = library.cuInit(0) or library.cuDriverGetVersion(ctypes.pointer(version))
    if code == _NO_DEVICE:
        return Driver("the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES", expected=False)
    if code:
        return Driver(f"the NVIDIA driver returned error {code}; check nvidia-smi")
    return Driver(None, cuda=version.value // 1000)
