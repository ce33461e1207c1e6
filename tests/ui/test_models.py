import pytest
from PySide6.QtCore import QRect

from unwire.shot import Key, Point, Shape
from unwire.shot.bezier import resolve_vertices
from unwire_ui.models import curves
from unwire_ui.models.attention import Rectangle, StackEntry, Tile, get_exclusive_area
from unwire_ui.models.camera import Camera
from unwire_ui.models.timeline import Timeline
from unwire_ui.models.view_settings import DisplaySettings
from unwire_ui.session.cache import ImageCache, ImageKey, ViewerImage, ViewportRegion


def test_zoom_keeps_the_anchor_fixed_at_any_pixel_ratio():
    camera = Camera()
    camera.set_screen(800, 600, 2.0)
    camera.set_format(1000, 1000, 2.0)
    assert (camera.to_screen(1000) - camera.to_screen(0)).real == pytest.approx(788)
    anchor = camera.to_plate(100 + 50j)
    camera.zoom_to(1, 100 + 50j)
    assert camera.to_screen(anchor) == pytest.approx(100 + 50j)
    assert camera.to_screen(anchor + 1 + 1j) - camera.to_screen(anchor) == pytest.approx(1 + 0.5j)


def test_crossed_marks_are_cleared_and_playback_enters_the_marked_range():
    timeline = Timeline()
    timeline.set_range(-2, 10)
    timeline.mark_out(3)
    timeline.mark_in(5)
    assert timeline.marked_range == range(5, 11)
    assert [timeline.get_next_frame(frame) for frame in (0, 5, 10)] == [5, 6, 5]
    timeline.set_range(-2, 4)
    assert timeline.marked_range == range(4, 5)


def test_inserted_point_preserves_curve_and_feather():
    outline = (Point(0, 0, outgoing=(50, -40)), Point(100, 0, incoming=(0, -60), outgoing=(0, 0)), Point(50, 80))
    key = Key(1, outline, edge=outline)
    added, index = curves.with_point(key, True, 55 - 40j)
    assert (index, len(added.points), added.edge) == (1, 4, added.points)
    before, after = (
        [position for position, *_ in curves.sample_curve(resolve_vertices(candidate.points, True), True)]
        for candidate in (key, added)
    )
    assert all(min(abs(position - other) for other in after[:33]) < 3 for position in before[:17])
    assert Shape((key,)).with_key(added).keys == (added,)


def make_tile(x, y, *reference_scores):
    window = Rectangle(x, y, 96, 96)
    stack = [
        StackEntry(index, window, 0, [scores], [[True] * 16])
        for index, scores in enumerate([[9] * 16, *reference_scores])
    ]
    return Tile(window, 1, 1, stack)


def test_alpha_ranks_windows_across_reference_frames():
    tile = make_tile(0, 0, list(range(16)), [13.5] + [0] * 15)
    target, first, second = tile.get_kept_flags(0, 4 / 32)
    assert all(target)
    assert ([i for i in range(16) if first[i]], [i for i in range(16) if second[i]]) == ([13, 14, 15], [0])
    assert tile.get_mean_scores(0)[0] == 6.75
    assert make_tile(0, 0).get_mean_scores(0) == []


def test_overlap_between_tiles_is_split_equally():
    tiles = [make_tile(0, 0), make_tile(10, 68)]
    assert [get_exclusive_area(tile, tiles) for tile in tiles] == [(0, 0, 96, 82), (10, 82, 96, 82)]


def test_cache_respects_size_limit_and_keeps_upcoming_frames_of_a_loop():
    cache = ImageCache(3)
    timeline = Timeline()
    full_window = (0, 0, 500, 500)
    timeline.set_range(1, 6)
    timeline.set_direction(1)
    for frame in range(1, 7):
        timeline.set_frame(frame)
        image_key = ImageKey("plate", frame, None, DisplaySettings("", ""))
        image = ViewerImage.from_reply(
            image_key, 1, {"window": full_window, "data": full_window, "pixels": bytes(10**6)}
        )
        cache.add(image, lambda image_key: (timeline.get_playhead_distance(image_key.frame),))
        assert cache.used_bytes <= cache.max_bytes
    assert cache.get_frames() == {1, 2, 6}
    assert cache.covers_region(image_key, ViewportRegion(QRect(-100, -100, 900, 300), 2))
