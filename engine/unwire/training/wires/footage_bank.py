"""Training footage as one array on the training device, with tracked points at which to crop it."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Pixels
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.training.footage import MIN_SIZE, Clip

SCALES = (1, 0.7, 0.5)
"""Each clip is stored at these sizes. Reduced copies have more detail and fewer compression artefacts per pixel."""
MEMORY_FACTOR = 4 / 3 * sum(scale**2 for scale in SCALES)
"""The bank's size as a multiple of that of its clips."""
_FLOW_REDUCTION = 4
_RESAMPLING_RADIUS = 6
"""How far a source pixel spreads when the smallest copy is sampled bicubically."""


class Crops(NamedTuple):
    pixels: Tensor
    """[B, T, 4, S, S]: sRGB codes, then 1 where the pixel is usable."""
    frame_offsets: Tensor
    """[B, T]: each frame's number less the first frame's."""
    is_still: Tensor
    """[B, 1, 1, 1]: 1 if the source is a photograph, whose frames are identical."""


class FootageBank:
    def __init__(self, clips: list[Clip], device: torch.device) -> None:
        self.device = device
        dtype = np.result_type(*(clip.frames.dtype for clip in clips))
        self._white = 255 if dtype == np.uint8 else 1
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            anchors = list(pool.map(_track_anchors, clips, range(len(clips))))
        copies = [
            (clip, scale, anchor)
            for clip, anchor in zip(clips, anchors, strict=True)
            for scale in SCALES
            if scale * min(clip.frames.shape[1:3]) >= MIN_SIZE
        ]
        pixels, records, tracks = [], [], []
        pixel_count = 0
        for clip, scale, (start_frames, track) in copies:
            frames = np.stack([self._pack_frame(clip, index, scale, dtype) for index in range(len(clip.frames))])
            pixels.append(torch.from_numpy(frames).flatten(0, 2).to(device))
            records.append(np.column_stack(np.broadcast_arrays(pixel_count, *frames.shape[:3], start_frames)))
            tracks.append(np.rint(track * scale).astype(np.int32))
            pixel_count += len(pixels[-1])
        self._pixels = torch.cat(pixels)
        self._records = torch.from_numpy(np.concatenate(records)).to(device)
        self._tracks = torch.from_numpy(np.concatenate(tracks)).to(device)

    def sample_crops(self, frame_offsets: Tensor, size: int) -> Crops:
        """Crop `size` pixels around random anchors, following their motion to `frame_offsets` [B, T].

        An offset that leaves the clip is negated, and then clamped.
        """
        batch_size = len(frame_offsets)
        anchors = torch.randint(len(self._records), (batch_size,), device=self.device)
        first_pixel, frame_count, height, width, start_frame = self._records[anchors].T[..., None]
        is_still = frame_count == 1
        frames = start_frame + frame_offsets
        frames = torch.where((frames < 0) | (frames >= frame_count), start_frame - frame_offsets, frames)
        frames = torch.minimum(frames.clamp(min=0), frame_count - 1)
        centres = self._tracks[anchors[:, None], frames - start_frame + MAX_FRAME_OFFSET]
        corners = centres + torch.randint(-12, 13, (batch_size, 1, 2), device=self.device) - size // 2
        axis = torch.arange(size, device=self.device)
        x, inside_x = _reflect_positions(corners[..., :1] + axis, width[..., None])
        y, inside_y = _reflect_positions(corners[..., 1:] + axis, height[..., None])
        row_starts = first_pixel[..., None] + (frames[..., None] * height[..., None] + y) * width[..., None]
        pixels = self._pixels[row_starts[..., None] + x[..., None, :]].movedim(-1, 2).float() / self._white
        usable = pixels[:, :, 3:] * (inside_y[..., None] & inside_x[..., None, :])[:, :, None]
        return Crops(
            torch.cat([pixels[:, :, :3], usable], 2).contiguous(),
            torch.where(is_still, frame_offsets, frames - start_frame).float(),
            is_still.float()[..., None, None],
        )

    def _pack_frame(self, clip: Clip, index: int, scale: float, dtype: np.dtype) -> Pixels:
        frame = clip.frames[index]
        if dtype != np.uint8:
            frame = frame.astype(np.float32) / (255 if frame.dtype == np.uint8 else 1)
        packed = cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA)
        if clip.wires is not None:
            packed[dilate_mask(clip.wires[index], _RESAMPLING_RADIUS), 3] = 0
        return cv2.resize(packed, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(dtype, copy=False)


def _reflect_positions(positions: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """Return `positions` mirrored into the range 0 to `length` - 1, and whether each was already inside."""
    folded = positions % (2 * length)
    return torch.minimum(folded, 2 * length - 1 - folded), (positions >= 0) & (positions < length)


def _track_anchors(clip: Clip, seed: int) -> tuple[Pixels, Floats]:
    """Return the start frames [N] of random points, and their (x, y) at each frame offset [N, 2 * REACH + 1, 2].

    Points are more likely where the image has detail.
    """
    frame_count, height, width, _ = clip.frames.shape
    reduced_size = (width // _FLOW_REDUCTION, height // _FLOW_REDUCTION)
    gain = 1 if clip.frames.dtype == np.uint8 else 255
    grey = [
        cv2.convertScaleAbs(
            cv2.resize(frame[..., 1].astype(np.float32), reduced_size, interpolation=cv2.INTER_AREA), alpha=gain
        )
        for frame in clip.frames
    ]
    detail = np.stack([cv2.blur(np.abs(cv2.Laplacian(frame, cv2.CV_32F)), (11, 11)) for frame in grey])
    weights = np.sqrt(detail.clip(0.3, 25), dtype=np.float64).ravel()
    count = int((height * width) ** 0.5 * (1.5 if frame_count == 1 else 6))
    indices = np.random.default_rng(seed).choice(len(weights), count, p=weights / weights.sum())
    start_frames, y, x = np.unravel_index(indices, detail.shape)
    tracks = np.repeat(np.column_stack([x, y])[:, None].astype(np.float32), 2 * MAX_FRAME_OFFSET + 1, 1)
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for step in (-1, 1) if frame_count > 1 else ():
        flow = np.zeros((*detail.shape, 2), np.float32)
        for index in range(max(0, -step), frame_count - max(0, step)):
            flow[index] = cv2.blur(estimator.calc(grey[index], grey[index + step], None), (9, 9))  # type: ignore[call-overload]
        for offset in range(0, step * MAX_FRAME_OFFSET, step):
            points = tracks[:, MAX_FRAME_OFFSET + offset]
            columns, rows = np.rint(points).astype(int).clip(0, np.subtract(reduced_size, 1)).T
            frames = (start_frames + offset).clip(0, frame_count - 1)
            tracks[:, MAX_FRAME_OFFSET + offset + step] = points + flow[frames, rows, columns]
    return start_frames, tracks * _FLOW_REDUCTION
