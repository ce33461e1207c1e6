"""Network configs, including the switches for the Raformer paper's ablations. Does not import PyTorch."""

from dataclasses import dataclass
from typing import Literal, get_args

from unwire.errors import InputError

TILE_SIZE = 96
"""Pixels along a tile's side."""
MAX_GROWTH = 8
"""Pixels beyond the artist's matte within which the refiner may find a wire."""
WINDOWS_PER_SIDE = 4
"""RAA's windows along a tile's side."""
WINDOW_COUNT = WINDOWS_PER_SIDE * WINDOWS_PER_SIDE
HEAD_CHANNELS = 32
"""Channels in one attention head."""

Ranking = Literal["stack", "frame", "random", "off"]
Placement = Literal["in-place", "repacked"]


@dataclass(frozen=True, kw_only=True)
class RaformerConfig:
    depth: int = 4
    width: int = 96
    """Channels in a token."""
    channels: int = 48
    """Channels in the encoder's feature maps."""
    alpha: float = 0.5
    """The fraction of windows that RAA keeps."""
    raa: Ranking = "stack"
    """Which windows attend to a window: the stack's or its frame's. `random` ignores scores; `off` keeps all."""
    placement: Placement = "in-place"
    """`in-place` masks attention keys and the blend. `repacked` packs the kept windows together, as in the paper."""
    sfa: bool = True
    sfa_channels: int = 16
    see_through: bool = False
    """Whether the network also reads the target's pixels under the hole."""
    strips: bool = False
    """Whether the network also takes strips."""

    def __post_init__(self) -> None:
        for name, maximum in (("depth", 32), ("width", 2048), ("channels", 512), ("sfa_channels", 512)):
            value = getattr(self, name)
            if not isinstance(value, int) or not 1 <= value <= maximum:
                raise InputError(f"{name} must be an integer from 1 to {maximum}, not {value}")
        if self.width % HEAD_CHANNELS:
            raise InputError(f"width must be a multiple of {HEAD_CHANNELS}, not {self.width}")
        if self.alpha not in (0.125, 0.25, 0.5):
            raise InputError(f"alpha must be 0.125, 0.25 or 0.5, not {self.alpha}")
        if self.strips and not (self.see_through and self.placement == "in-place"):
            raise InputError("strips need a see-through network with in-place placement")
        for name, choices in (("raa", get_args(Ranking)), ("placement", get_args(Placement))):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)}")


@dataclass(frozen=True, kw_only=True)
class UNetConfig:
    widths: tuple[int, ...]
    """Channel counts at 1/2, 1/4, ... of the input resolution."""
    strips: bool = False
    """Whether the network also takes strips. Only the refiner can."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))  # JSON stores a list.
        if not 1 <= len(self.widths) <= 5 or not all(1 <= width <= 512 for width in self.widths):
            raise InputError(f"widths must be 1 to 5 channel counts from 1 to 512, not {self.widths}")


REFINER_PRESETS = {"tiny": UNetConfig(widths=(8, 16)), "standard": UNetConfig(widths=(32, 48, 64, 96))}
SEGMENTER_PRESETS = {"tiny": UNetConfig(widths=(8, 16)), "standard": UNetConfig(widths=(16, 32, 64, 96, 128))}
PRESETS = {
    "tiny": RaformerConfig(depth=2, width=32, channels=16, sfa_channels=8),
    "lean": RaformerConfig(depth=2, width=64, channels=32, sfa_channels=8),
    "standard": RaformerConfig(),
    "paper": RaformerConfig(depth=8, width=512, channels=128, sfa_channels=128, placement="repacked"),
}
