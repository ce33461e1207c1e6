"""Renders Blender's compositor, and checks its output."""

import numpy as np

from tests.shots import read_image


def render_composite(blender, directory):
    return [read_image(path) for path in blender("render_scene(directory)", directory=directory / "comp")]


def get_magenta_flags(frames):
    """Return, for each of `frames`, whether it is tinted magenta."""
    return [bool((frame[..., 1] == 0).all() and (frame[..., [0, 2]] >= 0.25).all()) for frame in frames]


def assert_frames_equal(frames, expected):
    assert len(frames) == len(expected)
    for frame, expected_frame in zip(frames, expected, strict=True):
        np.testing.assert_array_equal(frame, expected_frame[..., :3])
