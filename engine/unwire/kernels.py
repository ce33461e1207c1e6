"""The Numba options shared by all kernels."""

from collections.abc import Callable
from typing import cast

import numba

# Allow reassociation, so that sums vectorise, but keep NaN and Inf semantics.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """JIT-compile `function` on first use, with a disk cache, the GIL released and NumPy's division by zero."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=_FASTMATH, error_model="numpy")(function))
