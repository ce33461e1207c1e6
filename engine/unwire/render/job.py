"""The options of a render, and the resolved inputs, outputs and frames of one view."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from unwire.errors import InputError
from unwire.plates.layers import find_layer, list_colour_layers
from unwire.plates.sequence import Sequence
from unwire.render.cache import SharedCache
from unwire.render.frame_source import FrameSource, RenderCaches
from unwire.render.output_guard import FileStates
from unwire.render.repair_inputs import NetworkGetter, RepairInputs
from unwire.render.shot_loader import PathName, open_plate, select_frames
from unwire.render.wire_masks import WireMasks
from unwire.runtime.gpu import is_gpu_expected
from unwire.shot import Shot

_DEFAULT_CACHE_MB = 600
_MAX_DEFAULT_CACHE_MB = 2000
_MIN_CACHED_FRAMES = 9
"""Two frames in progress, their near references, and one more."""


@dataclass(frozen=True, kw_only=True)
class RenderOptions:
    """No option affects the pixels, except that devices differ in the least significant bits."""

    frames: Iterable[int] | None = None
    device: str = "auto"
    threads: int | None = None
    cache_mb: int | None = None
    compression: str | None = None
    attention: PathName | None = None
    overwrite: bool = False
    path_mapping: tuple[Path, Path] | None = None
    """For a farm task. See `Provenance`."""
    file_states: FileStates = field(default_factory=dict)
    """Filled by `FrameWriter.find_stale_frames`. It is here so that child processes receive it."""


class ViewJob:
    """`shot` has a single view. `cache_capacity` is the number of decoded frames that fit in `options.cache_mb`."""

    def __init__(
        self,
        shot: Shot,
        options: RenderOptions,
        shared_cache: SharedCache,
        get_network: NetworkGetter,
        view_name: str | None,
    ) -> None:
        self.view_name = view_name
        self.shot = shot
        self.options = options
        self.plate = plate = open_plate(shot)
        if shot.output is None:
            raise InputError("no output is named; give one with -o, such as -o clean.####.exr")
        self.output = Sequence.parse(shot.output)
        self.attention = None if options.attention is None else Sequence.parse(options.attention)
        self.frames = select_frames(shot, plate, options.frames, self.output)
        header = plate.read_header(self.frames[0])
        layer = find_layer(header, plate.layer_name)
        part = header.parts[layer.part]
        self.plate_format = header.format
        self.geometry = geometry = part.geometry
        sample_type = part.types[layer.channels[0]]
        layer_suffix = f", layer {layer.name}" if len(list_colour_layers(header)) > 1 else ""
        self.description = f"{geometry.data} {sample_type}, {plate.encoding.name}{layer_suffix}"
        sample_bytes = 2 if sample_type in ("half", "uint16", "uint8") else 4
        image_bytes = geometry.data.width * geometry.data.height * len(layer.channels) * sample_bytes
        cache_mb = _choose_cache_mb(image_bytes, options.device) if options.cache_mb is None else options.cache_mb
        self.cache_capacity = max(2, cache_mb * 10**6 // image_bytes)
        self.source = FrameSource(shot, plate, WireMasks(shot), RenderCaches(cache_mb, shared_cache))
        self.inputs = RepairInputs(self.source, geometry, get_network)


def _choose_cache_mb(image_bytes: int, device: str) -> int:
    """On a CPU, decoding a distant reference twice costs little beside the network. On a GPU it is the bottleneck."""
    if is_gpu_expected(device):
        return _MAX_DEFAULT_CACHE_MB
    return min(max(_DEFAULT_CACHE_MB, _MIN_CACHED_FRAMES * image_bytes // 10**6 + 1), _MAX_DEFAULT_CACHE_MB)
