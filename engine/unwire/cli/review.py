"""`unwire review`."""

from typing import Annotated

from typer import Context, Option

from unwire.cli import options
from unwire.cli.batch import SHOT_PLACEHOLDER, ShotArgument, ShotFiles, run_for_each_shot
from unwire.cli.progress import run_with_progress
from unwire.command_events import emit_event

_PICTURE = "Picture"


def make_review(
    context: Context,
    shots: ShotFiles,
    output: Annotated[
        str | None,
        Option(
            "-o", "--output", metavar="FILE", help="An .mp4 or .mov. Default: NAME.review.mp4 beside the shot file."
        ),
    ] = None,
    result: Annotated[str | None, Option(metavar="SEQ", help="Default: the shot file's output.")] = None,
    frames: options.Frames = None,
    overwrite: options.Overwrite = False,
    layout: Annotated[
        str, Option(metavar="side|wipe", help="Plate beside result, or a moving wipe.", rich_help_panel=_PICTURE)
    ] = "side",
    zoom: Annotated[
        int | None,
        Option(metavar="N", min=1, max=16, help="Magnification. Default: by plate size.", rich_help_panel=_PICTURE),
    ] = None,
    gain: Annotated[
        float, Option(metavar="N", min=0.1, max=1000, help="Of the difference.", rich_help_panel=_PICTURE)
    ] = 8,
    display: Annotated[
        str | None, Option(metavar="NAME", help="OCIO display. Default: as in the panel.", rich_help_panel=_PICTURE)
    ] = None,
    view: Annotated[
        str | None, Option(metavar="NAME", help="OCIO view. Default: as in the panel.", rich_help_panel=_PICTURE)
    ] = None,
    eye: Annotated[
        str | None, Option(metavar="NAME", help="Of a stereo plate. Default: the main view.", rich_help_panel=_PICTURE)
    ] = None,
    fps: Annotated[
        str | None, Option(metavar="RATE", help="Default: the plate's, or 24.", rich_help_panel=_PICTURE)
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Make a movie for dailies: plate, result, a zoom that follows the repair, and the difference."""
    from unwire.review.run import ReviewCompleted, ReviewOptions, parse_frame_rate, review_steps

    review_options = ReviewOptions(
        result=result,
        frames=options.parse_frame_option(frames),
        layout=layout,
        display=display,
        view=view,
        eye=eye,
        magnification=zoom,
        gain=gain,
        frame_rate=None if fps is None else parse_frame_rate(fps),
        threads=threads,
        overwrite=overwrite,
    )

    def review_shot(shot: ShotArgument) -> str:
        steps = review_steps(shot.source, shot.expand_path(output, f"{SHOT_PLACEHOLDER}.mp4"), review_options)
        path = run_with_progress(ReviewCompleted, steps, "encoded").path
        print(summary := f"Wrote {path}")
        emit_event("result", path=str(path.absolute()))
        return summary

    run_for_each_shot(shots, context, review_shot)
