"""Training mosaics. The examples show the object at few positions, so it is also pasted at others."""

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.segmentation.scene import WorkingExample, compute_features, crop_replicated

_CELL_SIZE, _GRID_SIZE = 48, 4
_KINDS = {"object": 0.22, "moved": 0.3, "distractor": 0.08, "hard": 0.22, "anywhere": 0.18}
_CHANGE_THRESHOLD = 0.9  # in feature distance, well above grain


class _PixelSampler:
    """Samples a pixel of an example with a probability that follows its weight."""

    def __init__(self, weights: list[Floats] | list[Mask]) -> None:
        self._shapes = [mask.shape for mask in weights]
        self._pixels = [np.flatnonzero(mask) for mask in weights]
        self._sums = [np.cumsum(weight[weight != 0], dtype=float) for weight in weights]
        # The square root keeps frames where the object is small from being undersampled.
        self._probabilities = np.sqrt([sums[-1] if sums.size else 0 for sums in self._sums])

    def __bool__(self) -> bool:
        return bool(self._probabilities.any())

    def sample_pixel(self, rng: np.random.Generator) -> tuple[int, int, int]:
        """Return the example's index, x and y."""
        index = int(rng.choice(len(self._probabilities), p=self._probabilities / self._probabilities.sum()))
        sums = self._sums[index]
        pixel = self._pixels[index][np.searchsorted(sums, rng.random() * sums[-1])]
        y, x = divmod(int(pixel), self._shapes[index][1])
        return index, x, y


class Sampler:
    """Builds mosaics, because the receptive field exceeds a cell and the network would overfit to crop borders."""

    def __init__(self, examples: list[WorkingExample], seed: int) -> None:
        self._examples = examples
        self._seed = seed
        self._object = _PixelSampler([example.matte > min(0.5, example.matte.max() / 2) for example in examples])
        self._foregrounds = [_extract_foreground(example) for example in examples]
        self._distractor_masks = [_find_distractors(example) for example in examples]
        self._distractors = self._hard = _PixelSampler([mask > 0.5 for mask in self._distractor_masks])

    def set_hard_pixels(self, errors: list[Floats]) -> None:
        """Oversample pixels in proportion to `errors` in later mosaics."""
        self._hard = _PixelSampler(errors)

    def make_mosaic(self, step: int) -> tuple[Floats, Floats]:
        """Return features and a matte, determined by the seed and `step`."""
        rng = np.random.default_rng([self._seed, step])
        kinds = rng.choice(list(_KINDS), _GRID_SIZE**2, p=[*_KINDS.values()])
        cells = np.array([self._make_cell(kind, rng) for kind in kinds])
        side = _GRID_SIZE * _CELL_SIZE
        mosaic = (
            cells.reshape(_GRID_SIZE, _GRID_SIZE, _CELL_SIZE, _CELL_SIZE, -1).swapaxes(1, 2).reshape(side, side, -1)
        )
        # Otherwise the seams would always align with the pooling grid.
        mosaic = np.roll(mosaic, rng.integers(_CELL_SIZE, size=2), (0, 1))
        return mosaic[..., :-1], mosaic[..., -1]

    def _make_cell(self, kind: str, rng: np.random.Generator) -> Floats:
        sampler = {"object": self._object, "hard": self._hard}.get(kind)
        if kind in ("moved", "distractor") and rng.random() < 0.3:
            sampler = self._distractors
        if sampler:
            index, x, y = sampler.sample_pixel(rng)
        else:
            index = int(rng.integers(len(self._examples)))
            y, x = map(int, rng.integers(self._examples[index].matte.shape))
        example = self._examples[index]
        left, top = (int(coordinate - rng.integers(_CELL_SIZE)) for coordinate in (x, y))
        window = Window(left, top, _CELL_SIZE, _CELL_SIZE)
        codes, matte = crop_replicated(Patch(example.codes), window), crop_replicated(Patch(example.matte), window)
        if kind == "moved" or (kind == "distractor" and self._distractors):
            cutout, alpha = self._make_cutout(kind == "distractor", rng)
            # Composite in linear RGB.
            codes = np.arcsinh(np.sinh(codes) * (1 - alpha[..., None]) + cutout * alpha[..., None])
            matte += alpha * ((kind == "moved") - matte)
        # Simulate gate weave, or background objects that have moved since the examples.
        shift = np.rint(rng.normal(0, rng.choice([0, 0.7, 8], p=[0.68, 0.12, 0.2]), 2))
        shifted = window.translate_by(*map(int, shift))
        shifted = window if shifted.intersect_with(Patch(example.matte).window).is_empty else shifted
        backgrounds = [crop_replicated(Patch(background), shifted) for background in example.backgrounds]
        # Simulate another frame's grain and exposure.
        codes += rng.normal(0, 0.02) + rng.standard_normal(codes.shape, np.float32) * rng.uniform(0, 0.015)
        return np.dstack([compute_features(codes, backgrounds), matte])

    def _make_cutout(self, is_distractor: bool, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the linear RGB and alpha of part of the object or a distractor, transformed and relit."""
        index, x, y = (self._distractors if is_distractor else self._object).sample_pixel(rng)
        angle = rng.uniform(-180, 180) if rng.random() < 0.3 else rng.normal(0, 15)
        linear = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.08, 2))
        linear[:, 0] *= rng.choice([1, -1])
        matrix = np.column_stack([linear, rng.uniform(0, _CELL_SIZE, 2) - linear @ (x, y)])
        example = self._examples[index]
        size = _CELL_SIZE, _CELL_SIZE
        cutout = cv2.warpAffine(self._foregrounds[index], matrix, size, borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.warpAffine(self._distractor_masks[index] if is_distractor else example.matte, matrix, size)
        if rng.random() < 0.2:
            kernel = (int(rng.choice([3, 5])), 1)[:: rng.choice([1, -1])]
            cutout, alpha = cv2.blur(cutout * alpha[..., None], kernel), cv2.blur(alpha, kernel)
            cutout = cutout / np.maximum(alpha, 0.01)[..., None]
        return cutout * np.float32(np.exp(rng.normal(0, 0.17) + rng.normal(0, 0.04, 3))), alpha


def _extract_foreground(example: WorkingExample) -> Floats:
    """Return linear RGB with the background removed from soft edges, where it would reveal a pasted cutout."""
    linear_rgb, background = np.sinh(example.codes), np.sinh(example.backgrounds[0])
    if not (inside := example.matte > 0.5).any():
        return linear_rgb
    foreground = background + (linear_rgb - background) / np.maximum(example.matte, 0.2)[..., None]
    foreground = foreground.clip(linear_rgb[inside].min(axis=0), linear_rgb[inside].max(axis=0))
    return np.where(example.matte[..., None] > 0, foreground, linear_rgb)


def _find_distractors(example: WorkingExample) -> Floats:
    """Return the mask of pixels that differ from the background and are outside the object."""
    changed = compute_features(example.codes, example.backgrounds)[..., 3:].min(axis=-1) > _CHANGE_THRESHOLD
    outside = cv2.dilate(example.matte, np.ones((5, 5), np.uint8)) < 0.05
    return cv2.blur((changed & outside).astype(np.float32), (3, 3)) * outside
