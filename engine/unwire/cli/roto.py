"""`unwire import` and `unwire export`: shapes to and from other programs."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unwire import shot as shots
from unwire.cli.progress import print_note
from unwire.errors import InputError
from unwire.files import require_before_replace, write_text

if TYPE_CHECKING:
    from unwire.imaging.window import Geometry

ShotFile = Annotated[Path, typer.Argument(metavar="SHOT", help="A .unwire shot file.")]


def import_shapes(
    shot_file: ShotFile,
    file: Annotated[Path, typer.Argument(help="A Nuke .nk, Silhouette .fxs or Shake .ssf file; - for pasted text.")],
    shape: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Import only this shape, layer, node, path or glob.")
    ] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Exclude this shape.")] = None,
    holdout_for: Annotated[
        list[str] | None, typer.Option(metavar="WIRE", help="Make the shapes this wire's holdout instead of wires.")
    ] = None,
    offset: Annotated[
        int | None, typer.Option(metavar="FRAMES", min=-(10**9), max=10**9, help="Offset the file's frames.")
    ] = None,
    width: Annotated[float | None, typer.Option(metavar="PX", help="The width of all open splines.")] = None,
    drawn_on: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of the image that Nuke or Shake shapes were drawn on.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the shapes of wires of the same name, or of the holdout.")
    ] = False,
    list_only: Annotated[bool, typer.Option("--list", help="List the file's shapes and change nothing.")] = False,
) -> None:
    """Add wires, or a holdout, to a shot from Nuke, Silhouette or Mocha roto."""
    from unwire.roto.importing import MAX_BYTES, Choice, Roto
    from unwire.roto.tracking.merging import update_shot_file

    shot = shots.load(shot_file)
    holdout_names = [shot.wire(name).name for name in holdout_for or ()]
    geometry, frames = _read_plate_layout(shot)
    roto = Roto(sys.stdin.buffer.read(MAX_BYTES + 1)) if str(file) == "-" else Roto.from_file(file)
    choice = Choice(shape or (), without or (), offset, width, None if drawn_on is None else _parse_size(drawn_on))
    if list_only:
        for row in roto.list_shapes(geometry, frames, choice):
            print(*row[:3], sep="\t")
        return
    paint = roto.build_paint(geometry, frames, choice, print_note) if holdout_names else None
    imported = [] if holdout_names else roto.build_wires(geometry, frames, choice, print_note)
    replaced: list[str] = []

    def merge_shapes(current: shots.Shot) -> shots.Shot:
        wires = {wire.name: wire for wire in current.wires}
        if paint is not None:
            owners = [current.wire(name) for name in holdout_names]
            replaced.extend(wire.name for wire in owners if wire.holdout and wire.holdout.shapes.elements)
            changed = [replace(wire, holdout=replace(wire.holdout or shots.Holdout(), shapes=paint)) for wire in owners]
        else:
            replaced.extend(wire.name for wire in imported if wire.name in wires)
            # A re-imported wire keeps its settings from the shot: grow, holdout and enabled.
            changed = [
                replace(wires.get(new.name, new).with_source(new.source), lifetime=new.lifetime) for new in imported
            ]
        if replaced and not overwrite:
            subject = "holdout shapes for" if holdout_names else "a wire named"
            raise InputError(f'the shot already has {subject} "{replaced[0]}"; add --overwrite to replace', shot_file)
        wires.update((wire.name, wire) for wire in changed)
        return replace(current, wires=tuple(wires.values()))

    # The shot file is read again, since it may have been edited while the shapes were pasted or converted.
    update_shot_file(shot_file, merge_shapes)
    for name in holdout_names or [wire.name for wire in imported]:
        verb = "Replaced" if name in replaced else "Added"
        print(f'{verb} {"the holdout of" if holdout_names else "wire"} "{name}"')


def export_shapes(
    shot_file: ShotFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .nk file to write; - to print the text.")],
    wire: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Export only this wire.")] = None,
    offset: Annotated[
        int, typer.Option(metavar="FRAMES", min=-(10**9), max=10**9, help="Offset the plate's frames.")
    ] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a shot's wires as a Nuke Roto node."""
    from unwire.roto.exporting import export_roto
    from unwire.roto.raster import list_lost_frames

    shot = shots.load(shot_file)
    to_stdout = str(output) == "-"
    if not to_stdout and output.suffix.lower() != ".nk":
        raise InputError("the name must end in .nk", output)

    def check_absent() -> None:
        if not to_stdout and output.exists() and not overwrite:
            raise InputError("already exists; add --overwrite to replace it", output)

    check_absent()
    geometry, frames = _read_plate_layout(shot)
    try:
        wires = [shot.wire(name) for name in dict.fromkeys(wire)] if wire else shot.wires
        if any(list_lost_frames(entry, frames) for entry in wires if not isinstance(entry.source, shots.MatteSequence)):
            # A wire must have a position only within the shot's range.
            frames = [frame for frame in frames if frame in shot.frames] or frames
        text = export_roto(wires, geometry, frames, print_note, offset)
    except InputError as error:
        raise InputError(error.cause, shot_file) from None
    if any(override.enabled and override.restore for override in shot.overrides):
        print_note("omitted the restored regions: the shapes are the wires' own marks")
    if to_stdout:
        sys.stdout.buffer.write(text.encode())
    else:
        with require_before_replace(output, check_absent):
            write_text(output, text)
        print(f"Wrote {len(wires)} wire{'s' * (len(wires) != 1)} to {output}")


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,5})[xX]([1-9]\d{0,5})", text)):
        raise InputError(f"--drawn-on must be a width and height such as 1920x1080, not {text!r}")
    return int(match[1]), int(match[2])


def _read_plate_layout(shot: shots.Shot) -> tuple[Geometry, list[int]]:
    """Return all of the plate's frames, not only the shot's range, so that the range can be extended later."""
    from unwire.render.shot_loader import open_plate

    plate = open_plate(shot)
    return plate.read_geometry(plate.frames[0]), list(plate.frames)
