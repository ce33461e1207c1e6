"""The six promises of docs/promises.md: the Raformer engine's tests, and those specific to dobi."""

import numpy as np
import pytest

from tests.render.test_guarantees import *  # noqa: F403
from tests.render.test_reruns import (  # noqa: F401
    list_rerendered_frames,
    shot,
    test_added_frame_rerenders_neighbouring_frames,
    test_changed_frame_rerenders_only_dependent_frames,
    test_corrupt_output_is_rerendered,
    test_foreign_output_is_not_overwritten,
    test_formats_without_attributes_resume,
    test_full_disk_leaves_existing_frames_intact,
    test_modified_output_is_not_overwritten,
    test_output_path_equal_to_input_is_rejected,
    test_touched_or_moved_inputs_rerender_no_frames,
)
from tests.shots import assert_cli_succeeds, make_shot, write_image

pytestmark = pytest.mark.usefixtures("only_dobi")

# Only the Raformer can see through a part of the hole that the refiner mistook for a wire.
del test_6_matte_with_no_wire_changes_nothing  # noqa: F821


@pytest.mark.parametrize(("stops", "thickness"), [(-12, 6), (6, 6), (4, 60)])
def test_3_exposure_does_not_change_block_matches(tmp_path, stops, thickness):
    still_shot = make_shot(tmp_path, 1, size=(64, 160), thickness=thickness, grain=0.01, kind="float")
    write_image(still_shot.get_path("exposed", 1001), still_shot.read("plate", 1001) * 2.0**stops, kind="float")
    assert_cli_succeeds(*still_shot.get_render_arguments())
    assert_cli_succeeds(
        "render",
        still_shot.get_path("exposed"),
        "--matte",
        still_shot.get_path("matte"),
        "-o",
        still_shot.get_path("out"),
    )
    assert np.array_equal(still_shot.read("out", 1001) / 2.0**stops, still_shot.read("clean", 1001))


def test_4_wide_hole_is_independent_of_thread_count(tmp_path):
    wide_shot = make_shot(tmp_path, 3, size=(160, 256), thickness=100, grain=0.01)
    for threads in (1, 4):
        assert_cli_succeeds(
            *wide_shot.get_render_arguments(f"by{threads}"),
            "--frames",
            1002,
            "--threads",
            threads,
            "--cache",
            threads - 1,
        )
    assert wide_shot.read_file_bytes("by1") == wide_shot.read_file_bytes("by4") != {}


@pytest.mark.parametrize("change", [{"grow": 3}, {"grain": "match"}, {"quality": "draft"}, {"cuts": [1002]}])
def test_5_changed_setting_rerenders_all_frames(shot, change):  # noqa: F811
    assert list_rerendered_frames(shot, **change) == [1001, 1002, 1003]
    assert list_rerendered_frames(shot, **change) == []


def test_5_network_settings_rerender_no_frames(shot):  # noqa: F811
    assert list_rerendered_frames(shot, grain="off", model=shot.directory / "absent.onnx") == []
