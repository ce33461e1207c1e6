"""Block inpainting of one tile: match on smoothed images, then copy from the original ones."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from unwire.errors import InputError
from unwire.imaging.masks import max_pool_mask
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.dobi.blocks import FILLED_WEIGHT, MARGIN
from unwire.inpainting.dobi.priority import CELL_SIZE
from unwire.inpainting.dobi.seam_blending import reduce_seams
from unwire.inpainting.dobi.sources import Source, find_nearest_valid_source, normalize_images, smooth_images
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.multiscale import NO_CONTEXT_MESSAGE
from unwire.inpainting.references import Trajectory
from unwire.inpainting.tiles import TILE_SIZE
from unwire.inpainting.types import CopiedSamples, FilledTile, TileSource

Matcher = Callable[[Floats, Mask, Floats, Floats, Floats], tuple[Pixels, Floats, int]]
"""`fill_blocks`, with `adaptive` bound."""

_COARSE_WEIGHT = 0.04  # of a coarser scale's pixels; a higher weight would preserve its rounded displacements
_MAX_ROUNDS = 12


class Tile:
    """The source and the displacement of each pixel of `target_mask`, at the tile's scale."""

    def __init__(self, masked_frame: MaskedFrame, window: Window, target_mask: Patch) -> None:
        self._masked_frame = masked_frame
        self._window = window
        self._target_mask = target_mask
        self._scale = window.width // TILE_SIZE
        self._region = target_mask.window.add_margin(MARGIN * self._scale).align_to_grid(CELL_SIZE * self._scale)
        self._sources: list[Source] = []
        shape = self._region.height // self._scale, self._region.width // self._scale
        self._origins, self._costs = np.full((*shape, 3), -1, np.int16), np.zeros(shape, np.float32)

    def match_blocks(
        self, sources: list[Source], filled: FillAccumulator, coarser: FillAccumulator | None, matcher: Matcher
    ) -> None:
        """`filled` holds the earlier tiles of this scale. Raise InputError if a pixel has nothing to copy."""
        scale, region = self._scale, self._region
        target = self._extract_target(filled, coarser)
        pending = max_pool_mask(self._target_mask.extract_window(region), scale)
        own_source = Source(self._masked_frame, 0)
        for _ in range(_MAX_ROUNDS):
            sharp = normalize_images([target, *(source.extract_image(region, scale) for source in sources)])
            smoothed = smooth_images(sharp)
            biases, penalties = np.array([(source.bias, source.penalty) for source in sources]).T.copy()
            requested = pending.copy()
            origins, costs, _ = matcher(smoothed[0], pending, smoothed[1:], biases, penalties)
            matched = requested & ~pending
            if scale == 1:
                own_index = sources.index(own_source) if own_source in sources else -1
                reduce_seams(sharp[0], matched, sharp[1:], origins, own_index)
            origins[..., 0] += len(self._sources)
            self._origins[matched], self._costs[matched] = origins[matched], costs[matched]
            self._sources += sources
            if not pending.any():
                return
            # Deep in a hole that no other frame shows, every valid pixel may be beyond the search radius.
            y, x = (scale * np.argwhere(pending)[0]).tolist()
            if not (fallback := find_nearest_valid_source(self._masked_frame, region.x + x, region.y + y, scale)):
                break
            sources = [fallback]
        # A finer scale may still match the pixels that a coarse one could not.
        if scale == 1:
            raise InputError(NO_CONTEXT_MESSAGE)

    def count_source_usage(self, window: Window) -> Counter[Source]:
        """Count a subsample of the pixels in `window` by their source and displacement."""
        scale, region = self._scale, self._region
        usage = Counter[Source]()
        if not (overlap := window.align_to_grid(scale).intersect_with(region)).is_empty:
            rows, columns = (slice(x.start // scale, x.stop // scale, 2) for x in overlap.get_slices_in(region))
            for index, dx, dy in self._origins[rows, columns].reshape(-1, 3).tolist():
                if index >= 0:
                    masked_frame, frame_offset, x, y = self._sources[index]
                    usage[Source(masked_frame, frame_offset, x + dx * scale, y + dy * scale)] += 1
        return usage

    def copy_pixels(self, trajectory: Trajectory) -> FilledTile:
        window, scale = self._window, self._scale
        stored = self._masked_frame.load_colour().pixels
        mask = self._target_mask.extract_window(window)
        y, x = np.nonzero(mask)
        cells = (y + window.y - self._region.y) // scale, (x + window.x - self._region.x) // scale
        source_indices, dx, dy = self._origins[cells].T.astype(int)
        linear_rgb = np.zeros((*mask.shape, 3), np.float32)
        fraction, error = np.zeros((2, *mask.shape), np.float32)
        copied = CopiedSamples(np.zeros((*mask.shape, stored.shape[2]), stored.dtype), np.zeros_like(mask))
        # A cost is a sum over three channels of squared differences of square roots.
        error[y, x] = 2 * np.sqrt(self._costs[cells].clip(max=3) / 3)
        mask[y, x] = source_indices >= 0
        counts = Counter({TileSource(0, window): 0})
        for index in np.unique(source_indices[source_indices >= 0]).tolist():
            frame, frame_offset, left, top = self._sources[index]
            source_window = window.translate_by(left, top)
            selected = source_indices == index
            targets = y[selected], x[selected]
            colour = frame.load_colour()
            rows = y[selected] + dy[selected] * scale + source_window.y - colour.y
            columns = x[selected] + dx[selected] * scale + source_window.x - colour.x
            samples = colour.pixels[rows, columns]
            linear_rgb[targets] = frame.encoding.to_linear(samples)
            fraction[targets] = frame_offset != 0
            if frame.has_same_format(self._masked_frame):
                copied.samples[targets], copied.exact_mask[targets] = samples, True
            counts[TileSource(frame_offset, window if frame_offset == 0 else source_window)] += len(samples)
        sources, fractions = list(counts)[1:], tuple(count / len(y) for count in counts.values())
        return FilledTile(
            window, mask, linear_rgb, fraction, error, sources, lambda _: [], trajectory, None, fractions, copied
        )

    def _extract_target(self, filled: FillAccumulator, coarser: FillAccumulator | None) -> tuple[Floats, Floats]:
        linear_rgb, invalid_mask = self._masked_frame.extract_region(self._region)
        weights = (~invalid_mask).astype(np.float32)
        if coarser:
            weights[coarser.copy_to(self._region, linear_rgb)] = _COARSE_WEIGHT
        weights[filled.copy_to(self._region, linear_rgb)] = FILLED_WEIGHT / 2
        weights = downsample_image(weights, self._scale) * ~max_pool_mask(weights == 0, self._scale)
        return downsample_image(linear_rgb, self._scale), weights
