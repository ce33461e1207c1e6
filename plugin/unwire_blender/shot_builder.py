"""Builds the engine's shot from a node group's settings."""

import contextlib
import functools
import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bpy

from unwire.errors import InputError
from unwire.shot import CleanPlate, FrameRange, Holdout, MatteSequence, Settings, Shot, Wire, dumps, load, paths
from unwire.shot.result_names import get_result_name
from unwire.shot.settings import AUTO
from unwire_blender import group, images
from unwire_blender.images import FileSequence, Timing
from unwire_blender.properties import DEFAULT_REMOVAL, MASK, NONE, SHOT, VERSION


@dataclass(frozen=True)
class ShotPlan:
    """A snapshot of a node's settings. `masks` maps a role, "wires" or "holdout", to that mask's baked files."""

    shot: Shot
    plate: FileSequence | None
    """None until the node has a plate. It then takes the shot file's."""
    timing: Timing
    shot_file: Path | None
    masks: dict[str, FileSequence]
    read_settings: str
    """The settings that determine how Blender reads the files."""

    @property
    def output(self) -> Path:
        assert self.shot.output
        return self.shot.output

    @property
    def directory(self) -> Path:
        return self.output.parent

    def get_frames(self, first: int, last: int) -> list[int]:
        """Return the plate frames on scene frames `first` to `last`. Raise InputError if the plate has no files.

        Gaps in the sequence are included, so that the engine reports them.
        """
        assert self.plate
        if not (disk_frames := self.plate.list_frames()):
            raise InputError("no frames found", self.plate.pattern)
        frames = (
            frame for frame in self.timing.get_file_frames(first, last) if disk_frames[0] <= frame <= disk_frames[-1]
        )
        return [frame for frame in frames if not self.shot_file or frame in self.shot.frames]

    def get_change_key(self) -> str:
        """Return a cheap key that changes with any setting, or when a directory gains or loses a file."""
        return repr([self._get_settings(), *(get_file_state(name.parent) for name in self._get_patterns())])

    def get_signature(self) -> str:
        """Return a hash that changes with any setting, or with the size or modification time of any file."""
        values = [self._get_settings(), *map(_list_file_states, self._get_patterns())]
        return hashlib.sha256(ascii(values).encode()).hexdigest()

    def _get_settings(self) -> list[object]:
        # Use relative paths, so that moving the project does not change the result.
        if self.shot_file:
            plate_directory = self.plate and paths.format_relative_path(self.plate.directory, self.directory)
            return [get_file_state(self.shot_file), plate_directory, self.timing, self.read_settings]
        return [dumps(self.shot, self.directory), self.timing, self.read_settings]

    def _get_patterns(self) -> list[Path]:
        shot = self.shot
        mattes: list[object] = [
            matte for wire in shot.wires for matte in (wire.source, wire.holdout and wire.holdout.matte)
        ]
        mattes += [override.region for override in shot.overrides]
        names = [shot.plate, shot.output, shot.settings.model, *(clean.file for clean in shot.clean_plates)]
        return [*filter(None, names), *(matte.pattern for matte in mattes if isinstance(matte, MatteSequence))]


def build_plan(tree: Any, need_wires: bool = True) -> ShotPlan:
    """Return the plan for the current settings of `tree`. Raise InputError if they are incomplete or invalid."""
    repair = tree.unwire
    node = group.get_plate_node(tree)
    if repair.version > VERSION:
        raise InputError("this node was made by a newer Unwire; update the add-on", tree.name)
    plate = None
    read_settings = []
    if image := node.image:
        plate = FileSequence.from_path(images.get_image_path(image))
        if image.source != "SEQUENCE" or node.use_cyclic:
            raise InputError("the plate must be a non-cyclic Image Sequence; press Play Whole Plate", image.name)
        read_settings = [plate.pattern.name, image.colorspace_settings.name, image.alpha_mode]
        read_settings += [group.get_pixel_aspect(image), group.get_layer_name(node)]
    if repair.wires_from == SHOT:
        if not repair.shot_file:
            raise InputError("choose a shot file")
        file = images.resolve_path(repair.shot_file)
        shot = _load_shot(file, get_file_state(file))
        if shot.output is None:
            shot = replace(shot, output=get_output_directory(tree) / get_result_name(shot.plate.name))
        return ShotPlan(shot, plate, Timing.from_node(node), file, {}, repr(read_settings))
    if plate is None:
        raise InputError("choose a plate")
    directory = get_output_directory(tree)
    masks = dict[str, FileSequence]()

    def build_matte(role: str, kind: str) -> MatteSequence:
        matte_settings = getattr(repair, role)
        if not (matte_settings.mask if kind == MASK else matte_settings.image):
            raise InputError(f"choose a {'mask' if kind == MASK else 'matte'} for the {role}")
        if kind == MASK:
            masks[role] = FileSequence(directory / "masks", f"{role}.", 4, ".exr")
            read_settings.append(matte_settings.mask.name)
            return MatteSequence(masks[role].pattern, "R")
        path = images.get_image_path(matte_settings.image)
        name = FileSequence.from_path(path).pattern if matte_settings.image.source == "SEQUENCE" else path
        return MatteSequence(name, matte_settings.channel.strip() or None, matte_settings.offset)

    wires = []
    if need_wires:
        source = build_matte("wires", repair.wires_from)
        holdout = None if repair.holdout_from == NONE else Holdout(build_matte("holdout", repair.holdout_from))
        wires.append(Wire("matte", source, holdout=holdout))
    first, last = repair.record.baked_first, repair.record.baked_last
    shot = Shot(
        plate.pattern,
        frames=FrameRange(first, last) if masks and first <= last else FrameRange(),
        colourspace=repair.colourspace.strip() or images.get_encoding(image),
        layer=group.get_layer_name(node),
        output=directory / get_result_name(plate.pattern.name),
        settings=Settings(
            grow=AUTO if repair.auto_grow else repair.grow,
            removal=Settings().removal if repair.removal == DEFAULT_REMOVAL else repair.removal,
            **{name: getattr(repair, name) for name in ("engine", "quality", "grain", "dobi_grain")},
        ),
        wires=tuple(wires),
        clean_plates=(_build_clean_plate(repair),) if repair.clean_plate else (),
    )
    return ShotPlan(shot, plate, Timing.from_node(node), None, masks, repr(read_settings))


def get_output_directory(tree: Any) -> Path:
    """Return the directory for the node's frames. Raise InputError if it depends on an unsaved .blend."""
    if tree.unwire.folder:
        return images.resolve_path(tree.unwire.folder)
    if not bpy.data.filepath:
        raise InputError("the frames go beside the .blend; save it, or choose a Folder")
    blend = Path(bpy.data.filepath)
    return blend.parent / "unwire" / blend.stem / bpy.path.clean_name(tree.name)


def _build_clean_plate(repair: Any) -> CleanPlate:
    file = images.get_image_path(repair.clean_plate)
    record = repair.record
    return CleanPlate(file, int(record.clean_frame) if record.clean_frame and record.clean_name == file.name else None)


@functools.lru_cache(8)
def _load_shot(file: Path, state: str) -> Shot:
    return load(file)


def get_file_state(file: Path) -> str:
    with contextlib.suppress(OSError):
        return f"{(status := file.stat()).st_size} {status.st_mtime_ns}"
    return ""


def _list_file_states(name: Path) -> list[tuple[str, str]]:
    """Return the state of each file that may belong to sequence `name`. An extra file only causes a recheck."""
    head = re.split(r"[0-9#%@$]", name.name)[0]
    with contextlib.suppress(OSError):
        files = (path for path in name.parent.iterdir() if path.name.startswith(head) and path.suffix == name.suffix)
        return sorted((path.name, get_file_state(path)) for path in files if not path.name.startswith("."))
    return []
