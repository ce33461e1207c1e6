"""Moves the parent's pipe off descriptor 0."""

import os


def detach_standard_input() -> int:
    """Return a private descriptor for standard input, and replace descriptor 0 with the null device.

    Child processes then cannot consume the pipe. On Windows, loading a library such as OpenBLAS also blocks for as
    long as another thread has a pending read on descriptor 0.
    """
    pipe = os.dup(0)
    null_device = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_device, 0)
    os.close(null_device)
    return pipe
