"""The settings that determine a detector training run. Does not import PyTorch."""

from dataclasses import dataclass

from unwire.networks.mumpy.config import MumpyConfig
from unwire.training.settings import check_ranges


@dataclass(frozen=True, kw_only=True)
class DetectorSettings:
    """A run resumes only under the same settings."""

    network: MumpyConfig
    paper: bool = False
    """The paper's SGD, schedule and unweighted losses."""
    examples: int = 7000
    batch: int = 12
    rate: float = 1e-3
    seed: int = 0
    hold_out: tuple[str, ...] = ()
    colourspace: str | None = None
    memory: float = 4.0
    """Gigabytes of footage to hold while the examples are made."""

    def __post_init__(self) -> None:
        check_ranges(self, examples=(1, 1e7))
