import cv2
import numpy as np
import pytest

from tests.training.factories import make_panning_frames, write_images
from unwire.errors import InputError
from unwire.training.footage import MIN_CROP_SIZE, load_clips
from unwire.training.sources import find_sources, split_validation_sources


def load_all_clips(directory, budget=1e9):
    return [clip for clips in load_clips(find_sources(directory), budget) for clip in clips]


def list_clip_lengths(directory):
    return [(clip.name, len(clip.frames)) for clip in load_all_clips(directory)]


def test_sequences_movies_and_numbered_stills_are_distinguished(tmp_path):
    write_images(tmp_path / "a/plate.%04d.exr", make_panning_frames(4) / 255, 1001)
    write_images(tmp_path / "a/wire_matte.%04d.exr", make_panning_frames(4)[..., 0] / 255, 1001)
    write_images(tmp_path / "b/beach_%d.jpg", make_panning_frames(2), 1)
    write_images(tmp_path / "b/icon%d.png", make_panning_frames(1, size=32))
    movie = cv2.VideoWriter(str(tmp_path / "long.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 24, (160, 160))
    for frame in make_panning_frames(40):
        movie.write(frame)
    movie.release()
    assert list_clip_lengths(tmp_path) == [
        ("long.avi", 36),
        ("long.avi", 4),
        ("a/plate.####.exr", 4),
        ("b/beach_1.jpg", 1),
        ("b/beach_2.jpg", 1),
    ]


def test_davis_annotations_are_not_footage(tmp_path):
    write_images(tmp_path / "JPEGImages/480p/bear/%05d.jpg", make_panning_frames(3))
    write_images(tmp_path / "Annotations/480p/bear/%05d.png", make_panning_frames(3))
    (clip,) = load_all_clips(tmp_path)
    assert (clip.name, len(clip.frames), clip.wires) == ("JPEGImages/480p/bear/#####.jpg", 3, None)


def test_wrv2_wire_masks_are_read_despite_a_wrong_file_extension(tmp_path):
    write_images(tmp_path / "GT/8m56s/%05d.png", make_panning_frames(2))
    wires = np.zeros((2, 160, 160), np.uint8)
    wires[:, :, 64:72] = 255
    write_images(tmp_path / "Wire_Masks/8m56s/%05d.jpg", wires)
    for path in list(tmp_path.glob("Wire_Masks/*/*")):
        path.rename(path.with_suffix(".png"))
    (clip,) = load_all_clips(tmp_path)
    np.testing.assert_array_equal(clip.wires, wires > 0)


def test_a_sequence_is_split_at_a_cut_and_at_a_change_of_size(tmp_path):
    write_images(
        tmp_path / "reel.%04d.png",
        [*make_panning_frames(3), *make_panning_frames(2, seed=1), *make_panning_frames(4, size=128)],
    )
    assert [length for _, length in list_clip_lengths(tmp_path)] == [3, 2, 4]


def test_loading_normalises_exposure_removes_nan_and_keeps_highlights(tmp_path):
    linear_rgb = (make_panning_frames(2) / 255) ** 2
    linear_rgb[:, 5, 5], linear_rgb[:, 9, 9] = 40, np.nan
    write_images(tmp_path / "dim.%04d.exr", linear_rgb * 1e-4)
    write_images(tmp_path / "lit.%04d.exr", linear_rgb * 1e3)
    dim, bright = (clip.frames for clip in load_all_clips(tmp_path))
    np.testing.assert_allclose(dim, bright, rtol=2e-3, equal_nan=False)
    assert dim[0, 5, 5, 0] > 3


def test_footage_is_cropped_then_skipped_to_fit_the_memory_budget(tmp_path):
    for name in "abcd":
        write_images(tmp_path / f"{name}.%04d.png", make_panning_frames(2, size=500))
    clip_bytes = 2 * MIN_CROP_SIZE * MIN_CROP_SIZE * 3
    for budget, count in ((5 * clip_bytes, 4), (2 * clip_bytes, 2)):
        clips = load_all_clips(tmp_path, budget)
        assert len(clips) == count
        assert 0.9 * budget < sum(clip.frames.nbytes for clip in clips) <= budget


def test_hold_out_takes_every_clip_of_a_sequence(tmp_path):
    write_images(tmp_path / "a.%04d.png", make_panning_frames(2, size=8))
    write_images(tmp_path / "b.%04d.png", make_panning_frames(40, size=8))
    for patterns in ([], ["b."]):
        training, validation = split_validation_sources(find_sources(tmp_path), patterns, tmp_path)
        assert ([source.count for source in training], [source.count for source in validation]) == ([2], [36, 4])
    for pattern, cause in (("zebra", "matches no footage"), ("png", "nothing to train on")):
        with pytest.raises(InputError, match=cause):
            split_validation_sources(find_sources(tmp_path), [pattern], tmp_path)


@pytest.mark.parametrize(
    ("name", "cause"), [("notes.txt", "no footage here"), ("a.mp4", "a.mp4: cannot read"), ("a.exr", "a.exr: ")]
)
def test_unreadable_footage_error_names_the_file(tmp_path, name, cause):
    (tmp_path / name).write_text("not a picture")
    with pytest.raises(InputError, match=cause):
        load_all_clips(tmp_path)
