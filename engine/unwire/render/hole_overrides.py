"""The holes of wires whose `grow` or `removal` is overridden in a region."""

from dataclasses import replace

from unwire.imaging.masks import intersect_masks, merge_masks, subtract_mask
from unwire.imaging.window import Patch
from unwire.inpainting.refinement.matte import TileMapper
from unwire.plates.colour import Encoding
from unwire.render.holes import MarkedWire, WireHole, compute_holes
from unwire.render.override_regions import DrawnOverride

type _HoleSettings = tuple[int | str | None, str | None]
"""A `grow` and a `removal`. None keeps each wire's own."""


def compute_overridden_holes(
    wires: list[MarkedWire], overrides: list[DrawnOverride], colour: Patch, encoding: Encoding, map_tiles: TileMapper
) -> tuple[list[WireHole], Patch | None]:
    """As `compute_holes`. In a region, each hole is the one that its wire would have with the region's settings."""
    holes, opacity = compute_holes(wires, colour, encoding, map_tiles)
    for (grow, removal), region in _partition_image(overrides).items():
        changed = [
            wire._replace(grow=wire.grow if grow is None else grow, removal=removal or wire.removal) for wire in wires
        ]
        new_holes, new_opacity = compute_holes(changed, colour, encoding, map_tiles)
        holes = [
            WireHole(*(_replace_region(old, new, region) for old, new in zip(hole, new_hole, strict=True)))
            for hole, new_hole in zip(holes, new_holes, strict=True)
        ]
        opacity = merge_masks([opacity, new_opacity])
    return holes, opacity


def _partition_image(overrides: list[DrawnOverride]) -> dict[_HoleSettings, Patch]:
    """Return the disjoint mask of each combination of settings that occurs."""
    partition: dict[_HoleSettings, Patch] = {}
    for override, matte in overrides:
        region = replace(matte, pixels=matte.pixels > 0)
        parts = [((override.grow, override.removal), subtract_mask(region, merge_masks(partition.values())))]
        for (grow, removal), mask in partition.items():
            settings = grow if override.grow is None else override.grow, override.removal or removal
            parts += [((grow, removal), subtract_mask(mask, region)), (settings, intersect_masks(mask, region))]
        partition = {
            settings: merged
            for settings, _ in parts
            if (merged := merge_masks(part for other, part in parts if other == settings))
        }
    return partition


def _replace_region(old: Patch | None, new: Patch | None, region: Patch) -> Patch | None:
    return merge_masks([subtract_mask(old, region), intersect_masks(new, region)])
