"""Tile layout, tile tracking and reference selection."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shots import make_texture, make_wire_mask
from unwire.imaging.window import Patch, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.references import MAX_FRAME_OFFSET, find_references, select_references
from unwire.inpainting.tiles import GRID_STEP, TILE_SIZE, layout_tiles
from unwire.plates.colour import Encoding

wires = st.tuples(st.floats(0, 300), st.floats(2, 60), st.floats(-3, 3))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(wires, min_size=1, max_size=3), st.integers(-99, 99), st.integers(-99, 99), st.sampled_from([1, 2, 4]))
def test_tile_cores_cover_every_hole_pixel(lines, x, y, scale):
    hole = Patch(np.logical_or.reduce([make_wire_mask(200, 300, *line) for line in lines]), x, y)
    uncovered = hole.pixels.copy()
    for tile in layout_tiles(hole, scale):
        core = tile.add_margin(-(TILE_SIZE - GRID_STEP) // 2 * scale).intersect_with(hole.window)
        uncovered[core.get_slices_in(hole.window)] = False
    assert not uncovered.any()


def test_edit_does_not_move_distant_tiles():
    wire = make_wire_mask(900, 600, 200, slope=0.3)
    edited = wire.copy()
    edited[:40, 20:130] = True
    before, after = ({tile for tile in layout_tiles(Patch(hole)) if tile.y > 250} for hole in (wire, edited))
    assert before == after != set()


def test_wire_along_grid_line_is_tiled_once():
    assert len(layout_tiles(Patch(make_wire_mask(10 * GRID_STEP, 300, 2 * GRID_STEP, slope=0)))) == 10


def find_references_in_pan(pan, wire_speed):
    background = make_texture(500, 1400, size=4)
    loaded_offsets = set()

    def load_frame(offset):
        loaded_offsets.add(offset)
        x, y = 550 + round(pan.real * offset), 150 + round(pan.imag * offset)
        colour = Patch(background[y : y + 200, x : x + 300].copy())
        return MaskedFrame(lambda: colour, Encoding(), Patch(make_wire_mask(200, 300, 150 + wire_speed * offset, 10)))

    tile = Window(102, 52, TILE_SIZE, TILE_SIZE)
    return tile, find_references(load_frame(0), load_frame, tile, load_frame(0).get_invalid_mask(tile)), loaded_offsets


@pytest.mark.parametrize("pan", [0j, 3.4 - 1.3j, -17 + 6j, 33 + 0j])
def test_tracking_error_is_at_most_two_pixels(pan):
    tile, references, _ = find_references_in_pan(pan, 7)
    assert len(references) >= 6
    for reference in references:
        if abs(reference.frame_offset) < 4:
            assert abs(reference.window.centre - tile.centre + pan * reference.frame_offset) <= 2


def test_distant_frames_are_loaded_only_for_uncovered_pixels():
    assert max(find_references_in_pan(0j, 15)[2]) <= 4
    _, references, loaded_offsets = find_references_in_pan(0j, 0.5)
    assert 10 < max(loaded_offsets) <= MAX_FRAME_OFFSET
    assert np.logical_or.reduce(
        [reference.valid_mask for reference in select_references(references, 2).references]
    ).all()
