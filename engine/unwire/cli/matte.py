"""`unwire matte`."""

from typing import Annotated

from typer import Context, Option

from unwire.cli import options
from unwire.cli.progress import show_progress


def matte(
    context: Context,
    source: options.Source,
    output: Annotated[str, Option("-o", "--output", metavar="SEQ", help="Such as matte.####.exr.")],
    frames: options.Frames = None,
    grown: Annotated[
        bool, Option("--grown", help="Write the repair matte: every pixel that a render may change.")
    ] = False,
    overwrite: options.Overwrite = False,
    roto: options.Roto = None,
    shapes: options.Shapes = None,
    removal: options.Removal = None,
    layer: options.Layer = None,
) -> None:
    """Write the wires' matte, in channel A."""
    from unwire.render import write_mattes

    shot = options.open_shot_with_options(source, context)
    show_progress(
        write_mattes(shot, output, frames=options.parse_frame_option(frames), grown=grown, overwrite=overwrite), "wrote"
    )
