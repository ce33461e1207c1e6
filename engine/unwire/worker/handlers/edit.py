"""Handlers for edits that need pixel data or parsers: opening and importing."""

from collections.abc import Sequence as AbstractSequence
from pathlib import Path

from unwire.client.protocol import Message
from unwire.plates.colour import list_colourspaces
from unwire.plates.image import read_header
from unwire.plates.layers import list_colour_layers
from unwire.plates.sequence import Sequence
from unwire.plates.view_patterns import has_view_token
from unwire.render.views import list_plate_views
from unwire.roto.importing import Choice, Roto
from unwire.shot import Wire
from unwire.worker.request_context import RequestContext
from unwire.worker.viewport import to_display_window


def describe_plate(context: RequestContext) -> Message:
    """Reload the plate from disk, and return its properties and the OCIO config's colourspaces and views."""
    context.state.clear_caches()
    plate = context.plate
    display = context.state.display
    first_frame = next((frame for frame in plate.frames if frame in context.shot.frames), plate.frames[0])
    geometry = plate.read_geometry(first_frame)
    layers = list_colour_layers(plate.read_header(first_frame))
    plate_views = list_plate_views(context.shot)
    return {
        "pattern": str(context.shot.plate if has_view_token(context.shot.plate) else plate.sequence),
        "frames": plate.frames,
        "size": (geometry.display.width, geometry.display.height),
        "data": to_display_window(geometry.data, geometry),
        "pixel_aspect": geometry.pixel_aspect,
        "orientation": plate.read_header(first_frame).parts[0].orientation,
        "colourspace": plate.encoding.name,
        "layers": list(
            dict.fromkeys([layer.name for layer in layers] + [layer.view for layer in layers if layer.view])
        ),
        "plate_views": plate_views if len(plate_views) > 1 else [],
        "colourspaces": [] if display.config_error else list_colourspaces(),
        "views": display.list_views(),
        "default_view": display.get_default_view(plate.encoding),
        "notes": [display.config_error] if display.config_error else [],
    }


def validate_image(context: RequestContext, path: str) -> Message:
    """Check that `path` is a readable image, and return the frame number in its name."""
    read_header(Path(path))
    return {"frame": Sequence.parse(path).typed_frame}


def _parse_roto(path: str | None, text: str) -> Roto:
    return Roto.from_file(Path(path)) if path else Roto(text.encode(errors="replace"))


def list_roto_shapes(context: RequestContext, path: str | None, text: str) -> Message:
    """Return each shape's path, kind and state, and the indices of the shapes that cannot be imported."""
    frames = context.plate.frames
    # The user enters the width later, so a missing width must not reject a shape here.
    shapes = list(_parse_roto(path, text).list_shapes(context.plate.read_geometry(frames[0]), frames, Choice(width=1)))
    return {
        "shapes": [(shape.name, shape.kind, shape.state) for shape in shapes],
        "rejected": [index for index, shape in enumerate(shapes) if not shape.is_importable],
    }


def import_roto(
    context: RequestContext,
    path: str | None,
    text: str,
    holdout: bool = False,
    without: AbstractSequence[str] = (),
    offset: int | None = None,
    width: float | None = None,
) -> Message:
    """Return the imported wires. With `holdout`, return one wire whose paint contains all the shapes."""
    roto = _parse_roto(path, text)
    frames = context.plate.frames
    notes = list[str]()
    arguments = context.plate.read_geometry(frames[0]), frames, Choice((), without, offset, width), notes.append
    return {
        "wires": [Wire("holdout", roto.build_paint(*arguments))] if holdout else roto.build_wires(*arguments),
        "notes": notes,
    }
