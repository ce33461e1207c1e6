"""`unwire render`."""

from typing import Annotated

from typer import Context, Option

from unwire.cli import options
from unwire.cli.batch import ShotArgument, Sources, run_for_each_shot
from unwire.cli.options import RUN_PANEL
from unwire.cli.progress import show_progress

_REPAIR = "Repair"


def render(
    context: Context,
    sources: Sources,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="SEQ", help="Such as clean.####.exr. Default: the shot file's.")
    ] = None,
    frames: options.Frames = None,
    overwrite: options.Overwrite = False,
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
    grain: Annotated[
        str | None,
        Option(
            metavar="match|off",
            help="Restore grain and texture in the repair. Default: match, but off for dobi.",
            rich_help_panel=_REPAIR,
        ),
    ] = None,
    quality: Annotated[
        str | None, Option(metavar="draft|final", help="Default: final.", rich_help_panel=_REPAIR)
    ] = None,
    model: Annotated[
        str | None, Option(metavar="FILE", help="An ONNX file from `unwire train`.", rich_help_panel=_REPAIR)
    ] = None,
    attention: Annotated[
        str | None, Option(metavar="SEQ", help="Also write attention maps, as EXRs.", rich_help_panel=_REPAIR)
    ] = None,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="Where the network runs.", rich_help_panel=RUN_PANEL)
    ] = "auto",
    threads: options.Threads = None,
    cache: Annotated[
        int | None,
        Option(metavar="MB", min=0, help="Memory for decoded frames. Default: 600 to 2000.", rich_help_panel=RUN_PANEL),
    ] = None,
    compression: Annotated[
        str | None,
        Option(metavar="NAME", help="For EXRs. Default: the plate's if lossless, else zip.", rich_help_panel=RUN_PANEL),
    ] = None,
) -> None:
    """Remove the wires from a plate. Up-to-date frames are skipped."""
    from unwire.render import render_steps

    frame_numbers = options.parse_frame_option(frames)

    def render_shot(argument: ShotArgument) -> str:
        steps = render_steps(
            options.open_shot_with_options(argument.source, context, output=argument.expand_path(output), model=model),
            frames=frame_numbers,
            device=device,
            threads=threads,
            cache_mb=cache,
            compression=compression and compression.lower(),
            attention=argument.expand_path(attention),
            overwrite=overwrite,
        )
        return show_progress(steps, "rendered")

    run_for_each_shot(sources, context, render_shot)
