"""Training stacks of tiles. The renderer's code positions the tiles and selects their reference frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from unwire.errors import InputError
from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.inpainting.references import find_references, select_references
from unwire.inpainting.tiles import TILE_SIZE, layout_tiles
from unwire.plates.samples import to_float
from unwire.training.augmentation import Augmentation
from unwire.training.footage import Clip, sample_clip_pair
from unwire.training.masks import MaskKind
from unwire.training.scenes import SCENE_WINDOW, Pin, Scene

TILES_PER_SCENE = 8
_INNER = SCENE_WINDOW.add_margin(-TILE_SIZE * 2 // 3)
"""The region for tiles, with a margin for tracking them."""


class Batch(NamedTuple):
    frames: Tensor
    """[B, T, 3, 96, 96], scene-linear, with grain."""
    holes: Tensor
    """[B, T, 1, 96, 96]."""
    clean: Tensor
    """[B, 3, 3, 96, 96]: the best reference, the target and the second-best reference, with no mask or added grain."""
    scored: Tensor
    """[B, 1, 96, 96]: the part of the target's hole whose truth is known."""

    @property
    def truth(self) -> Tensor:
        return self.clean[:, 1]

    def select_rows(self, rows: slice, device: torch.device) -> Batch:
        return Batch(*(part[rows].to(device).float() for part in self))

    def apply_orientation(self, orientation: int) -> Batch:
        """Apply one of the eight symmetries of a square. `orientation` 0 is the identity."""
        parts = (part.flip([axis for axis in (-1, -2) if orientation & -axis]) for part in self)
        return Batch(*(part.transpose(-1, -2) if orientation & 4 else part for part in parts))

    def limit_references(self, count: int) -> Batch:
        """Keep the best `count` reference frames, which are stored first."""
        return self._replace(frames=self.frames[:, : 1 + count], holes=self.holes[:, : 1 + count])


@dataclass(frozen=True)
class BatchDataset(Dataset[Batch]):
    """Item n is one round: the tiles of `scene_count` scenes.

    It depends only on `seed` and n, so resuming is exact. `plain` is for validation: no added grain, grading or actors,
    and tiles grouped by scene.
    """

    clips: list[Clip]
    scene_count: int
    reference_count: int
    masks: MaskKind
    seed: int
    plain: bool = False
    pin: Pin | None = None

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.seed, index])
        tiles: list[Batch] = []
        for _ in range(20 * self.scene_count):
            clip, other = sample_clip_pair(self.clips, rng, max_frames=6)
            tiles += self._sample_tiles(Scene(clip, other, self.masks, rng, plain=self.plain, pin=self.pin), rng)
            if len(tiles) == self.scene_count * TILES_PER_SCENE:
                order = range(len(tiles)) if self.plain else rng.permutation(len(tiles))
                return Batch(*(torch.stack(parts) for parts in zip(*(tiles[row] for row in order), strict=True)))
        raise InputError("the footage has too few pixels outside its wire masks to train on")

    def _sample_tiles(self, scene: Scene, rng: np.random.Generator) -> list[Batch]:
        candidates = list(_find_tiles(scene))
        if not candidates:
            return []
        indices = np.resize(rng.permutation(len(candidates)), TILES_PER_SCENE)
        return [self._make_stack(scene, *candidates[index], rng) for index in indices]

    def _make_stack(self, scene: Scene, frame: int, tile: Window, target_mask: Mask, rng: np.random.Generator) -> Batch:
        view = scene.get_masked_frame(frame)
        assert view is not None
        # Simulate a cut or a long occlusion, where the renderer finds fewer reference frames.
        count = self.reference_count if self.plain or rng.random() < 0.85 else int(rng.integers(self.reference_count))
        candidates = find_references(view, lambda offset: scene.get_masked_frame(frame + offset), tile, target_mask)
        references = select_references(candidates, count).references
        codes: Floats = np.zeros((1 + self.reference_count, TILE_SIZE, TILE_SIZE, 3), np.float32)
        masks = np.ones((2 + self.reference_count, TILE_SIZE, TILE_SIZE, 1), bool)
        masks[-1, ..., 0] = target_mask
        crops = [(view, tile), *((reference.masked_frame, reference.window) for reference in references)]
        for index, (source, window) in enumerate(crops):
            codes[index] = to_float(source.load_colour().extract_window(window))
            masks[index, ..., 0] = source.get_invalid_mask(window)
        augmentation = Augmentation(None if self.plain else rng)
        clean, grainy = augmentation.apply_colour(codes, [min(1, len(references)), 0, 2 * (len(references) > 1)])
        frames, truths, oriented_masks = (augmentation.apply_orientation(part) for part in (grainy, clean, masks))
        return Batch(frames.half(), oriented_masks[:-1], truths.half(), oriented_masks[-1])


def _find_tiles(scene: Scene) -> Iterator[tuple[int, Window, Mask]]:
    """Yield (frame, tile, target mask) for three frames around `scene.centre_frame`."""
    for frame in (scene.centre_frame, scene.centre_frame - 3, scene.centre_frame + 3):
        if view := scene.get_masked_frame(frame):
            hole = Patch(view.get_invalid_mask(SCENE_WINDOW) & ~scene.get_image(frame)[1])
            for tile in layout_tiles(Patch(hole.extract_window(_INNER), _INNER.x, _INNER.y)):
                target_mask = hole.extract_window(tile)
                if target_mask.sum() >= TILE_SIZE and view.get_invalid_mask(tile).mean() < 0.75:
                    yield frame, tile, target_mask
