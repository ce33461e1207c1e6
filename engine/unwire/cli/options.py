"""Arguments that several commands share, and their conversion to a Shot."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from unwire.cli.progress import print_note

if TYPE_CHECKING:
    from unwire.shot import Shot

_WIRES = "Wires"
_PLATE = "Plate"
RUN_PANEL = "Running"
# Command parameters that have the same name and meaning as a parameter of `open_shot`.
_SHOT_PARAMETERS = {"matte", "matte_channel", "matte_offset", "roto", "shapes", "holdout", "holdout_channel"}
_SHOT_PARAMETERS |= {"clean_plates", "colourspace", "layer", "grow", "grain", "quality", "engine", "removal", "cuts"}

Source = Annotated[str, Argument(metavar="SOURCE", help="A plate, such as plate.####.exr, or a .unwire shot file.")]
Frames = Annotated[str | None, Option(metavar="RANGE", help="Such as 1001-1010. Default: the entire shot.")]
Threads = Annotated[int | None, Option(metavar="N", help="Default: one per core.", rich_help_panel=RUN_PANEL)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that Unwire did not write, or that were edited.")]

Matte = Annotated[
    str | None, Option(metavar="SEQ", help="The wires' matte, or one still. %V is the view.", rich_help_panel=_WIRES)
]
MatteChannel = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Comma-separated channels are combined. Default: alpha, or else the colour.",
        rich_help_panel=_WIRES,
    ),
]
MatteOffset = Annotated[
    int, Option(metavar="N", help="Added to a plate frame's number to give the matte's.", rich_help_panel=_WIRES)
]
Roto = Annotated[str | None, Option(metavar="FILE", help="Shapes in a .nk, .fxs or .ssf file.", rich_help_panel=_WIRES)]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", metavar="NAME", help="Use only this shape of --roto. Repeatable.", rich_help_panel=_WIRES),
]
Grow = Annotated[
    str | None,
    Option(
        metavar="PX|auto",
        help="Margin around each wire. Default: auto, up to 7 px where the wire is visible.",
        rich_help_panel=_WIRES,
    ),
]
Engine = Annotated[
    str | None,
    Option(
        metavar="raformer|dobi",
        help="The inpainting method for all wires. dobi only copies pixels. Default: the shot file's, or raformer.",
        rich_help_panel=_WIRES,
    ),
]
Removal = Annotated[
    str | None,
    Option(
        metavar="auto|wire|all",
        help="Replace all of each matte, or only the wire found in it; auto does that unless the matte is shaped like "
        "an object. Default: the shot file's, or all.",
        rich_help_panel=_WIRES,
    ),
]
Holdout = Annotated[
    str | None, Option(metavar="SEQ", help="A matte of what is in front of the wires.", rich_help_panel=_WIRES)
]
HoldoutChannel = Annotated[str | None, Option(metavar="NAME", help="As --matte-channel.", rich_help_panel=_WIRES)]
CleanPlates = Annotated[
    list[str] | None,
    Option("--clean-plate", metavar="FILE", help="A painted reference frame. Repeatable.", rich_help_panel=_PLATE),
]
Colourspace = Annotated[
    str | None,
    Option(
        "--colourspace",
        "--colorspace",
        metavar="NAME",
        help="linear, log, sRGB or an OpenColorIO name. Default: by file format.",
        rich_help_panel=_PLATE,
    ),
]
Layer = Annotated[
    str | None,
    Option(metavar="NAME", help="The part, layer or view to repair. Default: the main one.", rich_help_panel=_PLATE),
]
Cuts = Annotated[
    str | None,
    Option(metavar="FRAMES", help="Frames that start a new take, besides those detected.", rich_help_panel=_PLATE),
]


def open_shot_with_options(source: str, context: Context, **extra_arguments: Any) -> Shot:
    """Call `open_shot` with those of `_SHOT_PARAMETERS` that the running command was given."""
    from unwire.render import open_shot

    values = {name: value for name, value in context.params.items() if name in _SHOT_PARAMETERS and value is not None}
    if "grow" in values:
        values["grow"] = parse_grow(values["grow"])
    values["cuts"] = parse_frame_option(values.get("cuts"))
    return open_shot(source, note=print_note, **values, **extra_arguments)


def parse_grow(text: str) -> int | str:
    """Return any text other than a number unchanged, for the shot model to validate."""
    return int(text) if text.strip().isdecimal() and len(text) < 10 else text


def parse_frame_option(text: str | None) -> list[int] | None:
    from unwire.plates.sequence import parse_frames

    return None if text is None else parse_frames(text)
