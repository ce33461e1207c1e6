"""`unwire detect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unwire.cli import options
from unwire.cli.progress import show_progress


def detect(
    source: Annotated[str, Argument(metavar="SEQ", help="Any frames, such as clean.####.exr.")],
    output: Annotated[str, Option("-o", "--output", metavar="SEQ", help="Such as heat.####.exr.")],
    frames: options.Frames = None,
    overwrite: options.Overwrite = False,
    colourspace: options.Colourspace = None,
    layer: options.Layer = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="From `unwire train --network mumpy`.")] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the network runs.")] = "auto",
    threads: Annotated[int | None, Option(metavar="N", help="Default: one a core.")] = None,
) -> None:
    """Find repairs with no plate or matte. Writes the probability that each pixel was repaired, in channel A."""
    from unwire.qc.detect import write_detections

    steps = write_detections(
        source,
        output,
        frames=options.parse_frame_option(frames),
        colourspace=colourspace,
        layer=layer,
        model=model,
        device=device,
        threads=threads,
        overwrite=overwrite,
    )
    show_progress(steps, "wrote")
