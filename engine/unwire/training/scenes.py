"""Short synthetic shots with a known ground truth: cropped footage, an optional actor, and a moving mask."""

from typing import Literal

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.motion import TileTrack, compute_motion_weights
from unwire.inpainting.tiles import TILE_SIZE
from unwire.plates.samples import to_float
from unwire.training.footage import Clip, make_masked_frame
from unwire.training.masks import MaskKind, log_uniform, sample_mask

Pin = Literal["subject", "actor"]
SIZE = 320
SCENE_WINDOW = Window(0, 0, SIZE, SIZE)
STILL_FRAMES = 25
"""The length of a scene made from a still."""
_GRID = np.dstack(np.meshgrid(*[np.arange(SIZE, dtype=np.float32)] * 2))


def _make_smooth_noise(rng: np.random.Generator, cells: int, channels: int) -> Pixels:
    noise = rng.standard_normal((cells, cells, channels), np.float32)
    return cv2.resize(noise, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC).reshape(SIZE, SIZE, channels)


class ClipCrop:
    """A random square crop of `clip`, biased towards detail.

    `scale` above 1 covers a larger area, downsampled. With `follow_motion`, it is centred on the largest frame
    difference, which is usually the moving subject.
    """

    def __init__(self, clip: Clip, rng: np.random.Generator, scale: float = 1, *, follow_motion: bool = False) -> None:
        self.clip = clip
        height, width = clip.frames.shape[1:3]
        side = round(SIZE * scale) if SIZE * scale <= min(height, width) else SIZE
        centres = rng.uniform(TILE_SIZE / 2, [width - TILE_SIZE / 2, height - TILE_SIZE / 2], (4, 2)).astype(int)
        middle = Patch(clip.frames[len(clip.frames) // 2])
        windows = [Window(x, y, 0, 0).add_margin(TILE_SIZE // 2) for x, y in centres]
        patches = [to_float(middle.extract_window(window)[::2, ::2, 1]) for window in windows]
        weights = np.array([min(float(np.abs(np.diff(patch)).mean()), 0.03) + 0.002 for patch in patches])
        x, y = centres[rng.choice(len(weights), p=weights / weights.sum())]
        if follow_motion and len(clip.frames) > 1:
            middle_frame = len(clip.frames) // 2
            before, after = (to_float(frame[..., 1]) for frame in clip.frames[middle_frame - 1 : middle_frame + 1])
            x, y = cv2.minMaxLoc(cv2.blur(np.abs(after - before), (TILE_SIZE, TILE_SIZE)))[3] + rng.integers(-24, 25, 2)
        self._window = Window(int(x) - side // 2, int(y) - side // 2, side, side)

    def read_frame(self, frame: int) -> tuple[Pixels, Mask]:
        """Return the sRGB codes, and a mask of the pixels that are outside the image or under a real wire."""
        frame = min(frame, len(self.clip.frames) - 1)
        codes = Patch(self.clip.frames[frame]).extract_window(self._window)
        wires = (
            np.broadcast_to(False, self.clip.frames.shape[1:3]) if self.clip.wires is None else self.clip.wires[frame]
        )
        invalid_mask = Patch(wires).extract_window(self._window, True)
        if self._window.width != SIZE:
            codes = cv2.resize(to_float(codes), (SIZE, SIZE), interpolation=cv2.INTER_AREA)
            invalid_mask = cv2.resize(invalid_mask.astype(np.float32), (SIZE, SIZE), interpolation=cv2.INTER_AREA) > 0
        return codes, invalid_mask


class Motion:
    """A smooth motion with translation, zoom, shear and deformation. `speed` is in pixels per frame."""

    def __init__(self, rng: np.random.Generator, speed: float) -> None:
        self._velocity, self._acceleration = rng.normal(0, speed, 2), rng.normal(0, 0.04 * speed, 2)
        linear = rng.normal(0, log_uniform(rng, 5e-4, 1e-2), (2, 2)).astype(np.float32)
        self._deformation = (_GRID - SIZE / 2) @ linear + _make_smooth_noise(rng, 8, 2) * log_uniform(rng, 0.01, 0.4)
        self._start = rng.random(2)

    def get_offset(self, time: int) -> Floats:
        return (self._start + self._velocity * time + self._acceleration * time * time / 2).astype(np.float32)

    def warp_frame(self, pixels: Floats, time: int, border: int = cv2.BORDER_REFLECT) -> Pixels:
        positions = _GRID - self.get_offset(time) + self._deformation * time
        return cv2.remap(pixels, positions, None, cv2.INTER_CUBIC, borderMode=border)

    def add_blur(self, pixels: Floats) -> Pixels:
        width, height = (1 + 2 * int(abs(speed) / 4) for speed in self._velocity)
        return cv2.blur(pixels, (width, height))


class Actor:
    """An irregular cut-out of other footage, with its own motion."""

    def __init__(self, crop: ClipCrop, rng: np.random.Generator) -> None:
        codes, invalid_mask = crop.read_frame(0)
        shape = _make_smooth_noise(rng, 7, 1) + _make_smooth_noise(rng, 40, 1) * log_uniform(rng, 0.01, 0.3)
        alpha = (shape * log_uniform(rng, 4, 40) + 0.5).clip(0, 1) * ~invalid_mask[..., None]
        self._layer = np.dstack([to_float(codes) * alpha, alpha])
        self.motion = Motion(rng, log_uniform(rng, 0.4, 6))

    def composite_over(self, codes: Pixels, time: int) -> Floats:
        layer = self.motion.add_blur(self.motion.warp_frame(self._layer, time))
        return layer[..., :3] + to_float(codes) * (1 - layer[..., 3:])


class Scene:
    """Frames 0 to `length` - 1, generated lazily.

    The mask crosses the image centre on `centre_frame`. `plain` adds no actor or camera motion to moving footage. `pin`
    attaches the wire to the footage's subject or to an added actor.
    """

    def __init__(
        self, clip: Clip, other: Clip, masks: MaskKind, rng: np.random.Generator, *, plain: bool, pin: Pin | None = None
    ) -> None:
        still = len(clip.frames) == 1
        self.length = STILL_FRAMES if still else len(clip.frames)
        self.centre_frame = int(rng.integers(self.length))
        if pin == "subject":
            self.centre_frame = self.length // 2
        scale = 1 if plain or rng.random() < 0.75 else rng.uniform(1.2, 2)
        self._crop = ClipCrop(clip, rng, scale, follow_motion=pin == "subject")
        self._camera = self._actor = None
        if still or (not plain and rng.random() < 0.1):
            self._camera = Motion(rng, log_uniform(rng, 0.05, 3))
        if pin == "actor" or (not plain and rng.random() < (0.5 if still else 0.1)):
            self._actor = Actor(ClipCrop(other, rng), rng)
        pinned = pin is not None or rng.random() < (0.5 if self._actor else 0.12)
        self._mask = sample_mask(masks, rng, moving=rng.random() < (0.3 if pinned else 0.7))
        self._images: dict[int, tuple[Pixels, Mask]] = {}
        self._masked_frames: dict[int, MaskedFrame] = {}
        self._mask_offsets = self._track_attachment() if pinned else np.zeros((self.length, 2), int)

    def get_image(self, frame: int) -> tuple[Pixels, Mask]:
        """Return the unmasked sRGB codes, and the mask of invalid pixels."""
        if frame not in self._images:
            codes, invalid_mask = self._crop.read_frame(frame)
            if self._camera:
                rgba = np.dstack([to_float(codes), (~invalid_mask).astype(np.float32)])
                warped = self._camera.warp_frame(rgba, frame - self.centre_frame, cv2.BORDER_CONSTANT)
                codes = np.ascontiguousarray(warped[..., :3])
                invalid_mask = np.abs(warped[..., 3] - 1) > 1e-3
            codes = self._actor.composite_over(codes, frame - self.centre_frame) if self._actor else codes
            self._images[frame] = codes, invalid_mask
        return self._images[frame]

    def get_masked_frame(self, frame: int) -> MaskedFrame | None:
        """Return `frame` with the wire mask applied, or None if it is out of range."""
        if 0 <= frame < self.length and frame not in self._masked_frames:
            codes, invalid_mask = self.get_image(frame)
            x, y = self._mask_offsets[frame] + SIZE // 2
            wire_mask = self._mask.rasterise_window(SCENE_WINDOW.translate_by(-x, -y), frame - self.centre_frame)
            self._masked_frames[frame] = make_masked_frame(codes, invalid_mask | wire_mask)
        return self._masked_frames.get(frame)

    def _track_attachment(self) -> Pixels:
        """Return the offset, on each frame, of the actor or subject that the wire is attached to."""
        offsets = np.zeros((self.length, 2), int)
        if self._actor:
            return np.array(
                [self._actor.motion.get_offset(frame - self.centre_frame) for frame in range(self.length)], int
            )
        tile = SCENE_WINDOW.add_margin((TILE_SIZE - SIZE) // 2)
        for frames in (range(self.centre_frame + 1, self.length), range(self.centre_frame - 1, -1, -1)):
            weights = compute_motion_weights(np.ones((TILE_SIZE, TILE_SIZE), bool))
            track = TileTrack(make_masked_frame(*self.get_image(self.centre_frame)), tile, weights)
            for frame in frames:
                track.advance_frame(make_masked_frame(*self.get_image(frame)))
                offsets[frame] = track.window.x - tile.x, track.window.y - tile.y
        return offsets
