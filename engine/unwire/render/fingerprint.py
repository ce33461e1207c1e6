"""The metadata that identifies an output frame's inputs, and the freshness check against it. No repair is run.

`views` are the inputs of the views that share one output file, the main view first.
"""

import hashlib
import re
from collections.abc import Sequence, Set

import unwire
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.plates.output_files import Metadata
from unwire.plates.sequence import describe_frames, parse_frames
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.render.override_regions import FILL_STAGE
from unwire.render.repair_inputs import RepairInputs
from unwire.runtime.refiner import get_bundled_refiner_digest
from unwire.shot import DOBI, RAFORMER

INPUTS_ATTRIBUTE = ATTRIBUTE_PREFIX + "inputs"
READ_ATTRIBUTE = ATTRIBUTE_PREFIX + "read"


def build_metadata(
    views: Sequence[RepairInputs], frame: int, dependency_frames: Set[int], compression: str | None
) -> dict[str, str]:
    """Return the `unwire/*` attributes that record the version, engines, network and inputs of `frame`."""
    engines = sorted({engine for view in views for engine in view.list_engines(frame)})
    overrides = (item for view in views for item in view.source.wires.overrides.list_overrides(frame, FILL_STAGE))
    has_dobi_grain = views[0].shot.settings.adds_grain(DOBI) or any(item.grain or item.texture for item in overrides)
    engine_names = (f"{engine}+grain" if engine == DOBI and has_dobi_grain else engine for engine in engines)
    metadata = {"version": unwire.__version__, "engine": ",".join(engine_names), "device": "cpu"}
    if RAFORMER in engines and (network := views[0].get_network()):
        metadata |= {"model": network.digest, "device": network.device}
    return {ATTRIBUTE_PREFIX + name: value for name, value in metadata.items()} | {
        READ_ATTRIBUTE: describe_frames(dependency_frames, None),
        INPUTS_ATTRIBUTE: _format_inputs(views, frame, dependency_frames, compression),
    }


def is_current(views: Sequence[RepairInputs], frame: int, metadata: Metadata, compression: str | None = None) -> bool:
    """Return whether a file with `metadata` holds what a render would write now."""
    if not re.fullmatch(r"[-\d,]{1,200}", frame_list := str(metadata.get(READ_ATTRIBUTE))):
        return False
    if not all(view.source.wires.has_frame(frame) for view in views):
        return False
    dependency_frames = {other for other in parse_frames(frame_list) if abs(other - frame) <= MAX_FRAME_OFFSET}
    return metadata.get(INPUTS_ATTRIBUTE) == _format_inputs(views, frame, dependency_frames, compression)


def get_compression(metadata: Metadata) -> str | None:
    """Return the `compression` option that the file with `metadata` was rendered with."""
    return metadata.get(INPUTS_ATTRIBUTE, "").partition(" ")[2] or None


def compute_fingerprint(views: Sequence[RepairInputs], frame: int, dependency_frames: Set[int]) -> str:
    """Hash everything that affects the pixels of `frame`. Paths, timestamps and wire names are excluded."""
    view, *other_views = views
    source, settings = view.source, view.shot.settings
    inputs: list[object] = [unwire.__version__, settings.quality, get_bundled_refiner_digest()]
    for engine in view.list_engines(frame):
        model_digest = network.digest if engine == RAFORMER and (network := view.get_network()) else None
        inputs += [engine, model_digest, settings.adds_grain(engine)]
    inputs += [frame, source.plate.encoding.identity, source.plate.layer_name, source.get_digest(frame, None)]
    inputs += filter(None, [source.wires.overrides.compute_digest(frame, FILL_STAGE)])
    # A frame with no hole depends on no other frame and on no clean plate.
    if other_frames := dependency_frames - {frame}:
        clean_plates = view.get_clean_plates(frame)
        other_frames |= {clean.frame for clean in clean_plates if clean.frame is not None}
        groups = source.wires.list_groups(frame)
        inputs += sorted({(other, source.get_digest(other, group)) for other in other_frames for group in groups})
        inputs += [clean.digest for clean in clean_plates]
    inputs += [compute_fingerprint([other_view], frame, dependency_frames) for other_view in other_views]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def _format_inputs(
    views: Sequence[RepairInputs], frame: int, dependency_frames: Set[int], compression: str | None
) -> str:
    return f"{compute_fingerprint(views, frame, dependency_frames)} {compression or ''}".strip()
