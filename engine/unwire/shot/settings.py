"""Shot-wide repair settings."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from unwire.shot import validation

MAX_GROW = 64
MAX_SHUTTER = 2.0
AUTO = "auto"
RAFORMER, DOBI = ENGINES = ("raformer", "dobi")
REMOVE_AUTO, REMOVE_WIRE, REMOVE_ALL = REMOVALS = ("auto", "wire", "all")
GRAINS = ("match", "off")


def validate_grow(grow: int | str) -> int | str:
    if isinstance(grow, str) and grow != AUTO:
        raise validation.make_validation_error("grow", f'"{AUTO}" or an integer', grow)
    return grow if grow == AUTO else validation.validate_integer("grow", grow, 0, MAX_GROW)


@dataclass(frozen=True)
class Settings:
    grow: int | str = AUTO
    """Matte dilation in pixels, for wires that set none. "auto" dilates where the wire is visible outside it."""
    grain: str = "match"
    """The grain mode for Raformer repairs."""
    quality: str = "final"
    model: Path | None = None
    """An ONNX file to use in place of the shipped weights."""
    shutter: float = 0.5
    """The shutter interval in frames, centred on the frame."""
    cuts: tuple[int, ...] = ()
    """Frames that start a new take, added to those detected."""
    engine: str = RAFORMER
    """The inpainting engine for wires that set none."""
    dobi_grain: str = "off"
    """Separate from `grain`, which most files store as "match", so that selecting dobi adds no synthetic pixels."""
    removal: str = REMOVE_AUTO
    """For wires that set none. "all" replaces the matte, "wire" the wire found in it, "auto" chooses by shape."""

    def __post_init__(self) -> None:
        validation.validate_choice("removal", self.removal, REMOVALS)
        validation.validate_choice("grain", self.grain, GRAINS)
        validation.validate_choice("dobi_grain", self.dobi_grain, GRAINS)
        validation.validate_choice("engine", self.engine, ENGINES)
        validation.validate_choice("quality", self.quality, ("final", "draft"))
        validation.set_frozen_fields(
            self,
            grow=validate_grow(self.grow),
            shutter=validation.validate_number("shutter", self.shutter, 0, MAX_SHUTTER),
            cuts=tuple(sorted({validation.validate_integer("cuts", cut) for cut in self.cuts})),
        )

    def adds_grain(self, engine: str) -> bool:
        return (self.dobi_grain if engine == DOBI else self.grain) == "match"
