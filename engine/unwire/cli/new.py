"""`unwire new`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from unwire.cli import options
from unwire.errors import InputError


def new(
    context: Context,
    plate: Annotated[str, Argument(metavar="PLATE", help="Such as plate.####.exr.")],
    path: Annotated[Path, Option("-o", metavar="FILE", help="The shot file to create, such as shot.unwire.")],
    output: Annotated[str | None, Option(metavar="SEQ", help="The output of `unwire render`.")] = None,
    frames: options.Frames = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing shot file.")] = False,
    matte: options.Matte = None,
    matte_channel: options.MatteChannel = None,
    matte_offset: options.MatteOffset = 0,
    roto: options.Roto = None,
    shapes: options.Shapes = None,
    grow: options.Grow = None,
    engine: options.Engine = None,
    removal: options.Removal = None,
    holdout: options.Holdout = None,
    holdout_channel: options.HoldoutChannel = None,
    clean_plates: options.CleanPlates = None,
    colourspace: options.Colourspace = None,
    layer: options.Layer = None,
    cuts: options.Cuts = None,
) -> None:
    """Create a shot file for a plate."""
    from unwire.files import require_before_replace
    from unwire.render.shot_loader import check_new_shot
    from unwire.shot import SUFFIX, FrameRange, save

    if path.suffix.lower() != SUFFIX:
        raise InputError(f"a shot file's name must end in {SUFFIX}", path)

    def check_absent() -> None:
        if path.exists() and not overwrite:
            raise InputError("the file exists; choose another name, or pass --overwrite", path)

    check_absent()
    shot = options.open_shot_with_options(plate, context, output=output, all_keys=True)
    if selected := options.parse_frame_option(frames):
        if len(selected) != selected[-1] - selected[0] + 1:
            raise InputError(f"--frames must be one contiguous range, such as {selected[0]}-{selected[-1]}")
        shot = replace(shot, frames=FrameRange(selected[0], selected[-1]))
    summary = check_new_shot(shot)
    with require_before_replace(path, check_absent):
        save(shot, path)
    print(f"{path}: {summary}")
