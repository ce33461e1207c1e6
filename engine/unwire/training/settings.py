"""The settings that determine a training run's result. Does not import PyTorch."""

import math
from dataclasses import dataclass

from unwire.errors import InputError
from unwire.networks.config import RaformerConfig
from unwire.training.masks import MaskKind


@dataclass(frozen=True, kw_only=True)
class LossWeights:
    hole: float = 0.3
    """L1 inside the hole."""
    valid: float = 0.0
    """L1 outside it. A render never uses those pixels."""
    adversarial: float = 0.0
    """T-PatchGAN's hinge loss."""
    squared: float = 1.0
    """Each tile's RMS error inside the hole, which is what PSNR measures."""
    blend: float = 0.1
    """L1 of the blend before the decoder's correction, so that the decoder does not compensate for it."""
    doubt: float = 0.001
    """The calibration loss of the expected error."""
    ranking: float = 0.002
    """The loss of RAA's scores. Used only with in-place placement."""


LOSSES = {
    "standard": LossWeights(),
    "paper": LossWeights(hole=1, valid=1, adversarial=0.01, squared=0, blend=0, ranking=0),
}


def check_ranges(settings: object, **extra_ranges: tuple[float, float]) -> None:
    """Raise InputError if a common setting, or one in `extra_ranges`, is out of range."""
    common = {"batch": (1, 1024), "rate": (1e-8, 0.1), "seed": (0, 2**32), "memory": (0.01, 1e5)}
    for name, (minimum, maximum) in (common | extra_ranges).items():
        if not minimum <= getattr(settings, name) <= maximum:
            raise InputError(f"--{name} must be from {minimum:g} to {maximum:g}, not {getattr(settings, name)}")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """A run resumes only under the same settings."""

    network: RaformerConfig
    losses: LossWeights = LOSSES["standard"]
    masks: MaskKind = "wire"
    batch: int = 8
    donors: int = 6
    rate: float = 1e-4
    seed: int = 0
    hold_out: tuple[str, ...] = ()
    colourspace: str | None = None
    memory: float = 4.0
    """Gigabytes of footage to hold."""
    teacher: str | None = None
    """The digest of the teacher model for distillation, if any."""
    optimiser: str = "adamw"
    reuse: int = 1
    """How many times each tile is trained on."""

    def __post_init__(self) -> None:
        if self.masks not in ("wire", "polygon"):
            raise InputError(f"--masks must be rendered, wire or polygon, not {self.masks}")
        if self.optimiser not in ("adamw", "muon"):
            raise InputError(f"--optimiser must be adamw or muon, not {self.optimiser}")
        check_ranges(self, donors=(1, 32), reuse=(1, 8))
        if self.batch % self.reuse:
            raise InputError(f"--batch must be a multiple of --reuse, and {self.batch} is not one of {self.reuse}")
        if not 0 <= self.losses.adversarial < math.inf:
            raise InputError(f"--adversarial must be 0 or more, not {self.losses.adversarial}")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The learning rate decays over `steps`, or over `minutes` if `steps` is None.

    With both, `minutes` pauses the current invocation. Alone, it is the total across resumes.
    """

    steps: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise InputError("no training budget; give --steps or --minutes")
        for name, value in (("steps", self.steps), ("minutes", self.minutes)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name} must be more than 0, not {value}")

    def get_used_fraction(self, step: int, seconds: float) -> float:
        """From 0 to 1."""
        return min(1, step / self.steps if self.steps else seconds / 60 / (self.minutes or math.inf))
