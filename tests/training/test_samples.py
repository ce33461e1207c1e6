import cv2
import numpy as np
import pytest

from tests.training.factories import make_panning_frames
from unwire.training.footage import Clip
from unwire.training.scenes import SCENE_WINDOW, SIZE, Scene

torch = pytest.importorskip("torch")

from unwire.training import losses  # noqa: E402
from unwire.training.samples import BatchDataset  # noqa: E402

CLIP = Clip("pan", make_panning_frames(9, size=SIZE))


def test_round_depends_only_on_seed_and_index():
    rounds = BatchDataset([CLIP, Clip("still", CLIP.frames[:1])], 2, 3, "wire", 0)
    first, other, again = rounds[5], rounds[6], rounds[5]
    assert first.frames.shape == (16, 4, 3, 96, 96)
    assert all(torch.equal(*pair) for pair in zip(first, again, strict=True))
    assert not torch.equal(first.frames, other.frames)


def test_references_are_aligned_and_only_masked_pixels_are_scored():
    tiles = BatchDataset([CLIP], 3, 2, "wire", 0, plain=True)[0]
    assert torch.equal(tiles.truth, tiles.frames[:, 0])
    assert tiles.scored.sum((1, 2, 3)).min() >= 96
    assert not (tiles.scored & ~tiles.holes[:, 0]).any()
    overlap = (~tiles.holes[:, 0] & ~tiles.holes[:, 1]).expand(-1, 3, -1, -1)
    assert (tiles.frames[:, 0] - tiles.frames[:, 1])[overlap].abs().median() < 0.01


def test_real_wires_are_excluded_from_inputs_and_targets():
    frames = CLIP.frames // 2
    wires = np.zeros(CLIP.frames.shape[:3], bool)
    wires[:, :, ::40] = True
    frames[wires] = 255
    tiles = BatchDataset([Clip("wired", frames, wires)], 2, 2, "wire", 0, plain=True)[0]
    bright = tiles.frames.amax(2, keepdim=True) > 0.5
    assert bright.any()
    assert not (bright & ~tiles.holes).any()
    assert not (bright[:, 0] & tiles.scored).any()


def test_scenes_include_attached_and_static_wires():
    shifts = set()
    for seed in range(40):
        scene = Scene(CLIP, CLIP, "wire", np.random.default_rng(seed), plain=True)
        first, last = (
            scene.get_masked_frame(frame).get_invalid_mask(SCENE_WINDOW) & ~scene.get_image(frame)[1]
            for frame in (0, 8)
        )
        inner = np.s_[130:190, 130:190]
        shifts |= {shift for shift in (0, 16) if (np.roll(last, shift, 1)[inner] != first[inner]).mean() < 0.02}
    assert shifts == {0, 16}


def test_hinge_losses_have_the_correct_sign():
    def compute_logits(clips):
        return clips.mean((1, 2, 3, 4))

    high = torch.ones(1, 3, 3, 2, 2)
    low = -torch.ones(1, 3, 3, 2, 2)
    assert losses.discriminator_hinge(compute_logits, real=high, fake=low) == 0
    assert losses.discriminator_hinge(compute_logits, real=low, fake=high) == 2
    assert losses.generator_hinge(compute_logits, high) < losses.generator_hinge(compute_logits, low)


def test_wire_pinned_to_an_actor_follows_the_actor():
    green = Clip("actor", np.broadcast_to(np.uint8([0, 255, 0]), (1, 4 * SIZE, 4 * SIZE, 3)))
    errors = np.zeros(2)
    for seed in range(8):
        scene = Scene(CLIP, green, "wire", np.random.default_rng(seed), plain=True, pin="actor")
        frames = scene.centre_frame, (scene.centre_frame + 4) % 9
        actors = (np.float32(scene.get_image(frame)[0][..., 1] > 0.99) for frame in frames)
        x, y = np.rint(cv2.phaseCorrelate(*actors)[0]).astype(int)
        first, last = (
            scene.get_masked_frame(frame).get_invalid_mask(SCENE_WINDOW) & ~scene.get_image(frame)[1]
            for frame in frames
        )
        errors += [(np.roll(first, shift, (0, 1)) != last)[100:220, 100:220].mean() for shift in ((y, x), (0, 0))]
    assert errors[0] < 0.6 * errors[1]
