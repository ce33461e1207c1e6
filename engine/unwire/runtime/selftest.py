"""Checks that a network inpaints a test pattern, and that a GPU matches the CPU."""

import math
import time

import numpy as np

from unwire.runtime.raformer import Raformer, Stack
from unwire.runtime.test_pattern import MAX_DEPTH, make_test_stack

_TOLERANCE = 0.05
_MAX_DIFFERENCE_DB = 0.05


def run_self_test(network: Raformer) -> tuple[bool, str]:
    """Return whether `network` recovers the test pattern, and a description of its error and speed."""
    frames, holes, truth = make_test_stack()
    network.fill_stacks([Stack(frames, holes)])
    start_time = time.perf_counter()
    (output, *_) = network.fill_stacks([Stack(frames, holes)] * network.batch_size)
    milliseconds = 1000 * (time.perf_counter() - start_time) / network.batch_size
    error = float(np.abs(output.fill - truth)[:, holes[0, 0] > 0].mean() / truth.mean())
    return error < _TOLERANCE, f"a test tile is filled to within {error:.1%} in {milliseconds:.1f} ms"


def check_gpu_agreement(gpu: Raformer, cpu: Raformer) -> tuple[bool, str]:
    """Return whether `gpu` is deterministic and as accurate as `cpu` at every stack depth, and a description."""
    cases = [make_test_stack(depth) for depth in range(2, MAX_DEPTH + 1)]
    stacks = [Stack(frames, holes) for frames, holes, _ in cases]

    def compute_errors(network: Raformer) -> np.ndarray:
        results = zip(network.fill_stacks(stacks), cases, strict=True)
        return np.array([(output.fill - truth)[:, holes[0, 0] > 0] for output, (_, holes, truth) in results])

    actual, repeated, expected = compute_errors(gpu), compute_errors(gpu), compute_errors(cpu)
    difference = abs(10 * math.log10(np.square(actual).mean() / np.square(expected).mean()))
    if not difference <= _MAX_DIFFERENCE_DB:
        return False, f"its fills are {difference:.3f} dB from the CPU's, and {_MAX_DIFFERENCE_DB} is allowed"
    if not np.array_equal(actual, repeated):
        return False, "it fills the same tiles differently from one run to the next"
    return True, f"{difference:.3f} dB from the CPU"
