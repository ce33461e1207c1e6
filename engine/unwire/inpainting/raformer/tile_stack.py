"""Building the network's input for one tile, and converting its output to a FilledTile."""

import functools

import numpy as np

from unwire.errors import InputError
from unwire.imaging.filters import sum_channels
from unwire.imaging.gain import apply_gain, estimate_gain
from unwire.imaging.masks import max_pool_mask
from unwire.imaging.resampling import downsample_image, resize_square
from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.masked_frame import MaskedFrame, MaskedImage, convert_valid_pixels
from unwire.inpainting.multiscale import NO_CONTEXT_MESSAGE
from unwire.inpainting.raformer.exposure import ValueRange, compress_highlights, compute_knee, expand_highlights
from unwire.inpainting.raformer.see_through import find_recovered_pixels, find_unchanged_pixels
from unwire.inpainting.raformer.upsampling import upsample_fill
from unwire.inpainting.references import Reference, Trajectory
from unwire.inpainting.strips import Strip
from unwire.inpainting.tile_output import TileOutput, replace_non_finite
from unwire.inpainting.tiles import TILE_SIZE
from unwire.inpainting.types import AlignedReference, FilledTile, TileSource
from unwire.runtime.raformer import NetworkOutput, Stack

_MAX_ALIGNED_REFERENCES = 4
_MAX_READABLE_RATIO = 200
"""To the knee, for the sum of the channels. A brighter pixel shows nothing of the background, and biases the fill."""


class TileStack:
    """The target's `strip`, with the pixels that `accumulator` already holds, followed by that of each reference.

    `accumulator` is None if it is empty. It must be, for a strip narrower than the tile.
    """

    def __init__(
        self,
        masked_frame: MaskedFrame,
        accumulator: FillAccumulator | None,
        window: Window,
        strip: Strip,
        target_mask: Mask,
        references: list[Reference],
        trajectory: Trajectory,
        readable: Patch | None = None,
    ) -> None:
        self._window = window
        self._strip = strip
        self._target_mask = target_mask
        self._references = references
        self._trajectory = trajectory
        self._scale = scale = window.width // TILE_SIZE
        linear_rgb, invalid_mask = self._extract_strip(masked_frame, window)
        if accumulator:
            invalid_mask &= ~accumulator.copy_to(window, linear_rgb)
        self._full_images = [MaskedImage(linear_rgb, invalid_mask)]
        self._full_images += [self._extract_strip(reference.masked_frame, reference.window) for reference in references]
        self._scaled_images = [
            MaskedImage(downsample_image(image.linear_rgb, scale), max_pool_mask(image.invalid_mask, scale))
            for image in self._full_images
        ]
        if all(image.invalid_mask.all() for image in self._scaled_images):
            raise InputError(NO_CONTEXT_MESSAGE)
        self._gains = self._match_exposures()
        self._knee = compute_knee(*self._scaled_images[0])
        frames = np.empty((len(self._scaled_images), 3, TILE_SIZE, strip.width), np.float32)
        for image, planes in zip(self._scaled_images, frames, strict=True):
            compress_highlights(image.linear_rgb, self._knee, planes)
        holes = np.array([image.invalid_mask for image in self._scaled_images], np.float32)[:, None]
        self._readable_plate = readable_mask = None
        if readable and scale == 1:
            unreadable = ~(strip.extract_mask(readable.extract_window(window)) & invalid_mask)
            self._readable_plate = plate = self._extract_strip(masked_frame, window, unreadable)
            is_glint = sum_channels(plate.linear_rgb) > np.float32(min(_MAX_READABLE_RATIO * self._knee, 1e30))
            plate.invalid_mask[is_glint], plate.linear_rgb[is_glint] = True, 0
            # Each is zero where the other is valid.
            compress_highlights(linear_rgb + plate.linear_rgb, self._knee, frames[0])
            readable_mask = (~plate.invalid_mask).astype(np.float32)[None]
        self.inputs = Stack(frames, holes, readable_mask, strip.slope)

    def decode_output(self, output: NetworkOutput) -> FilledTile:
        target, *references = self._scaled_images
        flows, weights = replace_non_finite(output.flow[1:]), output.weights[1:, 0]
        hole = max_pool_mask(self._target_mask, self._scale)
        value_range = ValueRange(*target, self._strip, self._strip.extract_mask(hole))
        fraction = np.zeros(target.invalid_mask.shape, np.float32)
        for reference, flow, weight in zip(references, flows, weights, strict=True):
            fraction += weight * value_range.include_reference(*reference, flow)
        fill, error = self._decode_fill(output, value_range)
        if self._scale > 1:
            fill = upsample_fill(fill, self._scaled_images, self._full_images, flows.transpose(0, 2, 3, 1), weights)
            fraction, error = resize_square(fraction, len(fill)), resize_square(error, len(fill))
        # Resampling overshoots at a hard edge. A plate with no negative values must not gain any.
        images = filter(None, [*self._full_images, self._readable_plate])
        if fill.min() < 0 <= min(image.linear_rgb.min() for image in images):
            fill = np.maximum(fill, 0)
        tile_output = TileOutput(output, self._strip, hole)
        fill, fraction, error = map(self._strip.restore_pixels, (fill, fraction, error))
        return FilledTile(
            self._window,
            self._target_mask,
            fill,
            fraction,
            error,
            [TileSource(reference.frame_offset, reference.window) for reference in self._references],
            functools.partial(_load_aligned_references, self._window, self._references, self._gains, tile_output),
            self._trajectory,
            tile_output,
        )

    def _extract_strip(self, frame: MaskedFrame, window: Window, invalid_mask: Mask | None = None) -> MaskedImage:
        if invalid_mask is None:
            invalid_mask = self._strip.extract_mask(frame.get_invalid_mask(window), outside=True)
        samples = self._strip.extract_pixels(frame.load_colour().extract_window(window))
        return convert_valid_pixels(samples, frame.encoding, invalid_mask)

    def _match_exposures(self) -> list[Floats]:
        """Scale each reference to the target's exposure, and return the gains."""
        target, gains = self._scaled_images[0], []
        for scaled, full in zip(self._scaled_images[1:], self._full_images[1:], strict=True):
            gains.append(estimate_gain(target.linear_rgb, scaled.linear_rgb, target.invalid_mask | scaled.invalid_mask))
            apply_gain(scaled.linear_rgb, gains[-1])
            if full.linear_rgb is not scaled.linear_rgb:
                apply_gain(full.linear_rgb, gains[-1])
        return gains

    def _decode_fill(self, output: NetworkOutput, value_range: ValueRange) -> tuple[Floats, Floats]:
        """Return the scene-linear fill and its error, which is 0 where the plate is kept."""
        fill, error = expand_highlights(output.fill, self._knee), replace_non_finite(output.error[0])
        unclamped = fill.copy()
        value_range.clamp_fill(fill)
        if plate := self._readable_plate:
            np.copyto(fill, unclamped, where=find_recovered_pixels(unclamped, fill, plate)[..., None])
            is_unchanged = find_unchanged_pixels(fill, plate)
            fill[is_unchanged] = plate.linear_rgb[is_unchanged]
            error = np.where(is_unchanged, np.float32(0), error)
        return fill, error


def _load_aligned_references(
    tile: Window, references: list[Reference], gains: list[Floats], output: TileOutput, window: Window
) -> list[AlignedReference]:
    order = sorted(range(len(references)), key=lambda index: abs(references[index].frame_offset or 99))
    aligned = []
    for index in order[:_MAX_ALIGNED_REFERENCES]:
        source = references[index].window
        image = references[index].masked_frame.extract_region(window.translate_by(source.x - tile.x, source.y - tile.y))
        apply_gain(image.linear_rgb, gains[index])
        aligned.append(AlignedReference(*image, output.compute_flow(index + 1)[window.get_slices_in(tile)]))
    return aligned
