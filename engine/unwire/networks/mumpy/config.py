"""MumPy's config, and the parts that can be disabled. Does not import PyTorch."""

from dataclasses import dataclass

from unwire.errors import InputError

FRAME_COUNT = 3
PATCH_SIZE = 4
"""Pixels along a token's side in the first stage."""
TUBELETS = (1, 2, 3)
"""Frames in a token of each view. Each view feeds the next."""
SWITCHES = ("spatial", "middle", "temporal", "dwti")
"""The three views, and their interaction."""


@dataclass(frozen=True, kw_only=True)
class MumpyConfig:
    tile: int
    """Pixels along the input's side."""
    window: int
    """Tokens along the side of an attention window."""
    widths: tuple[int, ...]
    """Each view's channels in the first stage. They double at every stage."""
    depths: tuple[tuple[int, ...], ...]
    """Each view's blocks in each stage."""
    head: int
    """Channels in an attention head of the views."""
    mlp_ratio: int
    drop_path: float
    offset_groups: int
    global_width: int
    global_depth: int
    global_heads: int
    fused: int
    """Channels out of TFF."""
    decoder: int
    large_kernel: int
    bands: tuple[float, ...]
    """Where the low and middle bands end, as a DCT coefficient's row plus column over `tile`."""
    residuals: bool
    """Whether the input includes high-pass residuals and their energy, or only the image as in the paper."""

    def __post_init__(self) -> None:
        # JSON has only lists.
        for name in ("widths", "bands"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "depths", tuple(map(tuple, self.depths)))
        if not len(self.widths) == len(self.depths) == len(TUBELETS) or len(set(map(len, self.depths))) != 1:
            raise InputError("MumPy has three views, each with the same number of stages")
        if self.tile % (self.window * PATCH_SIZE << self.stages - 1):
            raise InputError(f"tile size {self.tile} is not a multiple of the window size in every stage")

    @property
    def stages(self) -> int:
        return len(self.depths[0])


PRESETS = {
    "compact": MumpyConfig(
        tile=96,
        window=6,
        widths=(16, 16, 16),
        depths=((1, 2, 1), (1, 1, 1), (1, 1, 1)),
        head=16,
        mlp_ratio=2,
        drop_path=0.0,
        offset_groups=1,
        global_width=32,
        global_depth=1,
        global_heads=1,
        fused=32,
        decoder=32,
        large_kernel=5,
        bands=(0.3, 0.75),
        residuals=True,
    ),
    "paper": MumpyConfig(
        tile=224,
        window=7,
        widths=(128, 96, 96),
        depths=((2, 2, 18, 2), (2, 2, 18, 2), (2, 2, 6, 2)),
        head=32,
        mlp_ratio=4,
        drop_path=0.2,
        offset_groups=3,
        global_width=768,
        global_depth=12,
        global_heads=12,
        fused=256,
        decoder=128,
        large_kernel=7,
        bands=(1 / 2.82, 1 / 2),
        residuals=False,
    ),
}
