"""Conversion of Blender's images to the engine's terms: files, frame numbers and colour encoding."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from unwire.errors import InputError

# Blender's rule: the last digits before the extension are the frame number.
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*\.[^.]*)")
_LINEAR_KEYWORDS = ("linear", "acescg", "aces2065")
_LOG_KEYWORDS = ("log", "acescc", "-pq", "-hlg")


def resolve_path(blender_path: str, library: Any = None) -> Path:
    """Return an absolute path. Raise InputError if it depends on an unsaved .blend or on the working directory."""
    if blender_path.startswith("//") and not (library or bpy.data.filepath):
        raise InputError("this path is relative to the .blend, which is not saved yet; save it", blender_path)
    path = os.path.expanduser(bpy.path.native_pathsep(bpy.path.abspath(blender_path, library=library)))  # noqa: PTH111
    if not Path(path).is_absolute():
        raise InputError("use an absolute path, or start it with // for the .blend's folder", blender_path)
    return Path(os.path.normpath(path))


def to_blend_relative(path: Path) -> str:
    """Return `path` relative to the .blend if it is inside the .blend's directory, and otherwise absolute."""
    blend_directory = Path(bpy.data.filepath).parent
    if bpy.data.filepath and blend_directory in path.parents:
        return "//" + path.relative_to(blend_directory).as_posix()
    return str(path)


def get_image_path(image: Any) -> Path:
    """Return the path of `image`. Raise InputError if the file on disk may differ from what Blender shows."""
    if image.source == "MOVIE":
        raise InputError("Unwire works on image sequences, not movies", image.name)
    if image.source not in ("FILE", "SEQUENCE") or image.packed_file or image.is_dirty:
        raise InputError("the engine reads files; save or unpack this image", image.name)
    return resolve_path(image.filepath_raw, image.library)


def load_image(file: Path) -> Any:
    """Load `file` as a new image. Raise InputError if Blender cannot read it."""
    try:
        image = bpy.data.images.load(str(file))
    except RuntimeError:
        raise InputError("Blender cannot read the file", file) from None
    image.filepath_raw = to_blend_relative(file)
    return image


def read_size(file: Path) -> tuple[int, int]:
    """Return the width and height of a single-layer `file`. Raise InputError if Blender cannot read it."""
    image = load_image(file)
    width, height = image.size
    bpy.data.images.remove(image)
    if not width:
        raise InputError("Blender cannot read the file", file)
    return width, height


@dataclass(frozen=True)
class FileSequence:
    """A numbered sequence."""

    directory: Path
    prefix: str
    padding: int
    suffix: str

    @classmethod
    def from_path(cls, path: Path) -> "FileSequence":
        """Return the sequence that `path` belongs to. Raise InputError if it has no frame number."""
        if not (match := _NUMBERED.fullmatch(path.name)):
            raise InputError("the name has no frame number, so this is not an image sequence", path)
        return cls(path.parent, match[1], len(match[2]), match[3])

    @classmethod
    def from_engine_pattern(cls, pattern: str, frame: int) -> "FileSequence":
        """Parse the engine's `pattern` for a sequence that has `frame`. Raise InputError if Blender cannot play it."""
        path = Path(pattern)
        if match := re.fullmatch(r"(.*?)(#+)([^#0-9]*\.[^.#]*)", path.name):
            sequence = cls(path.parent, match[1], len(match[2]), match[3])
            if cls.from_path(sequence.get_path(frame)).prefix == sequence.prefix:
                return sequence
        raise InputError("Blender cannot play this: a sequence's name must end in its frame number", pattern)

    @property
    def pattern(self) -> Path:
        number = f"%0{self.padding}d" if self.prefix.endswith("#") else "#" * self.padding
        return self.directory / f"{self.prefix}{number}{self.suffix}"

    def get_path(self, frame: int) -> Path:
        return self.directory / f"{self.prefix}{frame:0{self.padding}d}{self.suffix}"

    def list_frames(self) -> list[int]:
        """Return the frames that exist on disk."""
        matches = (
            (_NUMBERED.fullmatch(path.name) for path in self.directory.iterdir()) if self.directory.is_dir() else ()
        )
        return sorted(int(match[2]) for match in matches if match and match[0] == self.get_path(int(match[2])).name)


@dataclass(frozen=True)
class Timing:
    """An Image node's timing: it shows file number `offset` + 1 on scene frame `start`.

    The repr is hashed into the signature that a .blend stores, so renaming the class or a field invalidates it.
    """

    start: int
    offset: int
    duration: int

    @classmethod
    def from_node(cls, node: Any) -> "Timing":
        return cls(node.frame_start, node.frame_offset, node.frame_duration)

    def apply_to(self, node: Any) -> None:
        node.frame_start = self.start
        node.frame_offset = self.offset
        node.frame_duration = self.duration
        node.use_auto_refresh = True

    @property
    def frame_shift(self) -> int:
        """The file number minus the scene frame."""
        return self.offset + 1 - self.start

    @property
    def file_frames(self) -> range:
        return range(self.offset + 1, self.offset + self.duration + 1)

    def get_file_frames(self, first: int, last: int) -> range:
        """Return the file numbers shown on scene frames `first` to `last`, excluding held frames."""
        frames = self.file_frames
        return range(max(first + self.frame_shift, frames.start), min(last + self.frame_shift + 1, frames.stop))


def play_all_frames(node: Any, scene: Any) -> None:
    """Set `node` to play every file: at the files' numbers if they overlap the scene's range, else from its start."""
    path = get_image_path(node.image)
    if not (frames := FileSequence.from_path(path).list_frames()):
        raise InputError("no frames found", path)
    node.image.source = "SEQUENCE"
    node.use_cyclic = False
    in_scene_range = frames[0] <= scene.frame_end and scene.frame_start <= frames[-1] and frames[0] > 0
    Timing(frames[0] if in_scene_range else scene.frame_start, frames[0] - 1, frames[-1] - frames[0] + 1).apply_to(node)


def has_studio_ocio_config() -> bool:
    """Return whether the user set $OCIO. Newer Blenders set it to their own config, which the engine must not use."""
    builtin_directory = bpy.utils.system_resource("DATAFILES", path="colormanagement")
    return bool(config := os.environ.get("OCIO", "")) and Path(config).parent != Path(builtin_directory)


def set_colourspace(image: Any, name: str | None) -> None:
    """Set the colour space of `image` to `name`, if Blender's config has that name."""
    if name in image.colorspace_settings.bl_rna.properties["name"].enum_items.keys():  # noqa: SIM118
        image.colorspace_settings.name = name


def get_encoding(image: Any) -> str | None:
    """Return the transfer curve's family. That is sufficient, because the engine re-encodes with the same curve."""
    colour = image.colorspace_settings
    # Blender linearises a DPX on load, regardless of its Color Space.
    if colour.is_data or get_image_path(image).suffix.lower() == ".dpx":
        return None
    name = colour.name.lower()
    if any(keyword in name for keyword in _LINEAR_KEYWORDS):
        return "linear"
    if has_studio_ocio_config():
        return colour.name
    return "log" if any(keyword in name for keyword in _LOG_KEYWORDS) else "sRGB"
