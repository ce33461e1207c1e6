"""A cache of training examples. Generating one costs more than training on it, so each is reused."""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unwire.concurrency import disable_opencv_threads, map_in_order, open_thread_pool
from unwire.errors import InputError, MachineError
from unwire.imaging.window import Pixels
from unwire.runtime.raformer import Raformer
from unwire.training.augmentation import decode_gamma
from unwire.training.detector.degradation import degrade_frames
from unwire.training.detector.examples import UNTOUCHED, Example, make_simple_example
from unwire.training.detector.fills import FILLS
from unwire.training.detector.repairs import DOBI, RAFORMER, RAFORMER_REGRAINED, REFINED, make_engine_examples
from unwire.training.footage import MAX_HALF, Clip, sample_clip_pair
from unwire.training.scenes import Scene

KIND_WEIGHTS = {
    UNTOUCHED: 24,
    RAFORMER: 7,
    RAFORMER_REGRAINED: 3,
    "inpainted": 15,
    "inpainted, regrained": 4,
    "blurred": 5,
    "blurred, regrained": 2,
    "wrong grain": 10,
    "cloned": 4,
    "frozen": 2,
    "slipped": 2,
    "stepped": 1,
    "borrowed": 16,
    REFINED: 3,
    DOBI: 2,
}
"""The sampling weight of each kind of example. A stored bank holds indices, so a new kind goes at the end."""
KINDS = list(KIND_WEIGHTS)
CROP_MARGIN = 16
"""Pixels by which an example exceeds the network's tile, for random cropping."""
_SIMPLE_KINDS = [UNTOUCHED, *FILLS]
_EXAMPLES_PER_SCENE = 12
_ENGINE_INTERVAL = 3
"""One scene in this many is also repaired by one of the renderer's engines."""
_MAX_EMPTY_SCENES = 100
_ALIGNED_PROBABILITY = 0.7
"""The fraction of batches whose compression blocks start at the tile's corner, as they do in an uncropped frame."""


@dataclass(frozen=True)
class Bank:
    light: Tensor
    """[N, 3 frames, 3, side, side], scene-linear half floats."""
    repaired: Tensor
    """[N, 1, side, side]."""
    kinds: Tensor
    """[N], indices into KINDS."""

    @classmethod
    def create_empty(cls, count: int, tile: int) -> Bank:
        side = tile + CROP_MARGIN
        try:
            linear_rgb = torch.empty(count, 3, 3, side, side, dtype=torch.half)
        except RuntimeError as error:  # how PyTorch reports a failed allocation
            raise MachineError(f"{count} examples do not fit in memory; lower --examples") from error
        return cls(
            linear_rgb, torch.empty(count, 1, side, side, dtype=torch.bool), torch.empty(count, dtype=torch.long)
        )

    def generate_examples(self, clips: list[Clip], seed: int) -> Iterator[int]:
        """Fill the bank, and yield each row's index when it is complete. The thread count does not affect it."""
        rng = np.random.default_rng(seed)
        with contextlib.closing(_generate_examples(clips, self.light.shape[-1], seed, len(self.kinds))) as examples:
            for row, example in zip(range(len(self.kinds)), examples, strict=False):
                linear_rgb = decode_gamma(example.codes, rng.uniform(2.0, 2.7)).clip(-MAX_HALF, MAX_HALF)
                self.light.numpy()[row] = linear_rgb.transpose(0, 3, 1, 2)
                self.repaired.numpy()[row], self.kinds[row] = example.repaired, KINDS.index(example.kind)
                yield row

    def move_to(self, device: torch.device) -> Bank:
        try:
            return Bank(self.light.to(device), self.repaired.to(device), self.kinds)
        except torch.OutOfMemoryError as error:
            raise MachineError(f"{len(self.kinds)} examples do not fit on the GPU; lower --examples") from error

    def sample_batch(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return `count` frames and masks, randomly cropped, flipped, regraded, reversed in time and degraded."""
        kinds = self.kinds.numpy()
        side = self.light.shape[-1]
        weights = np.array(list(KIND_WEIGHTS.values()))[kinds] / np.bincount(kinds)[kinds]
        rows = rng.choice(len(kinds), count, p=weights / weights.sum())
        # Repeat the middle frame once to simulate the end of a shot, or twice for a still.
        orders = np.array([[0, 1, 2], [2, 1, 0], [0, 1, 1], [1, 1, 0], [1, 1, 1]])
        times = rng.choice(orders, count, p=[0.42, 0.42, 0.07, 0.07, 0.02])
        channels = rng.permuted(np.tile(np.arange(3), (count, 1)), axis=1)
        # Each example is shifted cyclically. The crop below then excludes the seam.
        start = 0 if rng.random() < _ALIGNED_PROBABILITY else int(rng.integers(CROP_MARGIN))
        positions = (np.arange(side) - start + rng.integers(CROP_MARGIN + 1, size=(2, count, 1))) % side
        y, x = np.where(rng.random((2, count, 1)) < 0.5, positions, side - 1 - positions)
        strides = np.where(rng.random((count, 1)) < 0.5, [side, 1], [1, side])
        gains = np.exp(rng.normal(0, 0.15, (count, 1, 3, 1, 1))).astype(np.float32)

        def to_device(array: Pixels) -> Tensor:
            return torch.from_numpy(array).to(self.light.device)

        pixels = (to_device(y * strides[:, :1])[:, :, None] + to_device(x * strides[:, 1:])[:, None]).flatten(1)
        examples, all_times = (torch.arange(size, device=pixels.device)[:, None] for size in (count, 3))
        frames = self.light[to_device(rows)[:, None, None], all_times, to_device(channels)[:, None]].flatten(3)
        frames = frames.gather(3, pixels[:, None, None].expand(-1, 3, 3, -1)).view(count, 3, 3, side, side)
        frames = degrade_frames(frames * to_device(gains), rng)[examples, to_device(times)]
        masks = self.repaired[to_device(rows)].flatten(2).gather(2, pixels[:, None]).view(count, 1, side, side)
        crop = slice(start, start + side - CROP_MARGIN)
        return frames[..., crop, crop].contiguous(), masks[..., crop, crop].float()

    def crop_centres(self, rows: slice) -> tuple[Tensor, Tensor]:
        """Return the frames and masks of `rows` without augmentation, for validation."""
        centre = slice(CROP_MARGIN // 2, -CROP_MARGIN // 2)
        return self.light[rows, ..., centre, centre].float(), self.repaired[rows, :, centre, centre]


def _generate_examples(clips: list[Clip], side: int, seed: int, count: int) -> Generator[Example]:
    """Yield at least `count` examples."""
    network = Raformer(device="cpu")
    kind_weights = np.array([KIND_WEIGHTS[kind] for kind in _SIMPLE_KINDS])

    def make_scene_examples(index: int) -> list[Example]:
        rng = np.random.default_rng([seed, index])
        clip, other = sample_clip_pair(clips, rng, max_frames=3)
        scene = Scene(clip, other, "wire", rng, plain=rng.random() < 0.6)
        kinds = rng.choice(_SIMPLE_KINDS, _EXAMPLES_PER_SCENE, p=kind_weights / kind_weights.sum()).tolist()
        examples = [example for kind in kinds for example in make_simple_example(scene, side, kind, rng)]
        if index % _ENGINE_INTERVAL == _ENGINE_INTERVAL - 1:
            kind = (RAFORMER, REFINED, DOBI)[int(rng.choice(3, p=[0.45, 0.35, 0.2]))]
            examples += make_engine_examples(scene, side, kind, network, rng)
        return examples

    disable_opencv_threads()
    thread_count = torch.get_num_threads()
    empty_count = 0
    with open_thread_pool(thread_count) as pool:
        indices = range(count * _MAX_EMPTY_SCENES)
        for examples in map_in_order(pool, make_scene_examples, indices, 4 * thread_count - 3):
            if (empty_count := 0 if examples else empty_count + 1) == _MAX_EMPTY_SCENES:
                break
            yield from examples
    raise InputError(f"the footage has too few valid regions of {side}x{side} pixels to train on")
