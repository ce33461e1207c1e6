"""A repair's settings, stored on its node group. Blender preserves them even without the add-on.

The property names are stored in users' .blend files, and must not change.
"""

# bpy has no types, and declares properties as annotations.
# mypy: disable-error-code="misc, valid-type"

from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from unwire.shot.settings import MAX_GROW

VERSION = 1
NONE, MASK, SEQUENCE, SHOT = "NONE", "MASK", "SEQUENCE", "SHOT"
DEFAULT_REMOVAL = "default"

# A .blend stores enum values by number, so the numbers are explicit and must not change.
_NONE = (NONE, "None", "", 0)
_MASK = (MASK, "Mask", "A mask drawn in Blender", 1)
_SEQUENCE = (SEQUENCE, "Matte", "A matte sequence, or one still", 2)
_SHOT = (SHOT, "Shot File", "A .unwire file, with its own wires and settings", 3)
_GRAIN_ITEMS = [("match", "Match", "Put back the grain and texture that the fill lacks", 0), ("off", "Off", "", 1)]
_NOT_ANIMATABLE: dict[str, Any] = {"options": set()}
_BLEND_RELATIVE: dict[str, Any] = {"options": {"PATH_SUPPORTS_BLEND_RELATIVE"}}


class Matte(bpy.types.PropertyGroup):
    """A mask or a matte sequence. Files are stored as images, so that Blender remaps their paths."""

    mask: PointerProperty(name="Mask", type=bpy.types.Mask)
    image: PointerProperty(name="Matte", type=bpy.types.Image)
    channel: StringProperty(
        name="Channel", description="Such as R or wires.mask. Defaults to alpha, or else the colour"
    )
    offset: IntProperty(
        name="Offset", description="Added to a plate file's number to get the matte's", **_NOT_ANIMATABLE
    )


class Finding(bpy.types.PropertyGroup):
    """`name` is its title, and `frame` a frame of the scene."""

    frame: IntProperty()
    state: StringProperty()
    detail: StringProperty()


class Record(bpy.types.PropertyGroup):
    """The results of the last engine tasks."""

    signature: StringProperty(description="Hash of the settings and files that the group's frames were checked against")
    summary: StringProperty()
    complete: BoolProperty()
    baked_first: IntProperty()
    baked_last: IntProperty(default=-1)
    clean_name: StringProperty()
    clean_frame: StringProperty(description="The frame in `clean_name`, if it has one")
    exported: StringProperty(description="The name of the shot file last written for the viewer or QC")
    exported_state: StringProperty()
    tally: StringProperty()
    page: StringProperty(description="The QC report")
    checked: StringProperty(description="The signature when QC ran")
    findings: CollectionProperty(type=Finding)


def _go_to_finding(repair: Any, context: Any) -> None:
    if 0 <= repair.finding < len(repair.record.findings):
        context.scene.frame_current = repair.record.findings[repair.finding].frame


class Repair(bpy.types.PropertyGroup):
    version: IntProperty(description="Format version. Zero on a node group that is not Unwire's")
    wires_from: EnumProperty(name="Wires", items=[_MASK, _SEQUENCE, _SHOT], default=MASK, **_NOT_ANIMATABLE)
    wires: PointerProperty(type=Matte)
    shot_file: StringProperty(name="Shot File", subtype="FILE_PATH", **_BLEND_RELATIVE)
    holdout_from: EnumProperty(
        name="Holdout", description="What is in front of the wires", items=[_NONE, _MASK, _SEQUENCE], **_NOT_ANIMATABLE
    )
    holdout: PointerProperty(type=Matte)
    clean_plate: PointerProperty(
        name="Clean Plate",
        description="A painted frame to borrow from. A number in its name is the frame that it was painted on",
        type=bpy.types.Image,
    )
    engine: EnumProperty(
        name="Engine",
        items=[("raformer", "Raformer", "The network", 0), ("dobi", "DOBI", "ADSR-DOBI, with no network", 1)],
        **_NOT_ANIMATABLE,
    )
    removal: EnumProperty(
        name="Removal",
        items=[
            (DEFAULT_REMOVAL, "Default", "The installed Unwire's default", 0),
            ("auto", "Auto", "Wire, except where the matte is shaped like an object", 1),
            ("wire", "Wire", "Replace only the wire that is found in the matte", 2),
            ("all", "All", "Replace the entire matte", 3),
        ],
        **_NOT_ANIMATABLE,
    )
    quality: EnumProperty(
        name="Quality",
        items=[("final", "Final", "", 0), ("draft", "Draft", "Fewer donor frames", 1)],
        **_NOT_ANIMATABLE,
    )
    auto_grow: BoolProperty(
        name="Auto", description="Grow where the wire shows beyond its matte", default=True, **_NOT_ANIMATABLE
    )
    grow: IntProperty(
        name="Grow",
        description="Added around each wire",
        subtype="PIXEL",
        default=2,
        min=0,
        max=MAX_GROW,
        **_NOT_ANIMATABLE,
    )
    grain: EnumProperty(name="Grain", items=_GRAIN_ITEMS, default="match", **_NOT_ANIMATABLE)
    dobi_grain: EnumProperty(name="Grain", items=_GRAIN_ITEMS, default="off", **_NOT_ANIMATABLE)
    colourspace: StringProperty(
        name="Encoding", description="linear, log, sRGB or an OpenColorIO name. Defaults to the plate's Color Space"
    )
    custom_range: BoolProperty(
        name="Custom Range", description="Render these frames, not the scene's", **_NOT_ANIMATABLE
    )
    first: IntProperty(name="Start", description="A frame of the scene", default=1, **_NOT_ANIMATABLE)
    last: IntProperty(name="End", description="A frame of the scene", default=250, **_NOT_ANIMATABLE)
    folder: StringProperty(
        name="Folder",
        description="For the frames. Defaults to one beside the .blend",
        subtype="DIR_PATH",
        **_BLEND_RELATIVE,
    )
    finding: IntProperty(
        name="Finding", description="Click to go to its frame", update=_go_to_finding, **_NOT_ANIMATABLE
    )
    record: PointerProperty(type=Record)


def is_repair(tree: Any) -> bool:
    return isinstance(tree, bpy.types.CompositorNodeTree) and tree.unwire.version > 0


def list_repair_groups() -> list[Any]:
    """Return this file's Unwire node groups, excluding linked ones."""
    return [tree for tree in bpy.data.node_groups if is_repair(tree) and tree.is_editable]


CLASSES = (Matte, Finding, Record, Repair)
