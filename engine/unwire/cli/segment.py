"""`unwire segment`."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from unwire.cli import options
from unwire.cli.progress import show_progress
from unwire.command_events import emit_event
from unwire.errors import MachineError

if TYPE_CHECKING:
    from unwire.render import Event
    from unwire.segmentation.run import TrainingProgress

_PROGRESS_LINE_COUNT = 20  # when stdout is not a terminal


def segment(
    plate: Annotated[str, Argument(metavar="PLATE", help="Such as plate.####.exr, or a shot file for its plate.")],
    examples: Annotated[str, Option(metavar="SEQ", help="The object's matte, on a few frames only.")],
    output: Annotated[str, Option("-o", "--output", metavar="SEQ", help="Such as rig.####.exr.")],
    examples_channel: Annotated[str | None, Option(metavar="NAME", help="Default: alpha, or else the colour.")] = None,
    examples_offset: Annotated[int, Option(metavar="N", help="Example frame minus plate frame.")] = 0,
    frames: options.Frames = None,
    overwrite: options.Overwrite = False,
    colourspace: options.Colourspace = None,
    layer: options.Layer = None,
    steps: Annotated[int | None, Option(metavar="N", min=1, help="Training steps. Default: 800.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32, help="Random seed.")] = 0,
    threads: Annotated[int | None, Option(metavar="N", help="Default: one a core, up to 4.")] = None,
) -> None:
    """Learn a rig's or an actor's matte from a few matted frames of a locked-off shot. Writes channel A."""
    if not importlib.util.find_spec("torch"):
        raise MachineError("learning a matte needs PyTorch; run `python install.py --train`")
    from unwire.render import open_shot
    from unwire.segmentation.run import segment_steps

    events = segment_steps(
        open_shot(plate, colourspace=colourspace, layer=layer),
        examples,
        output,
        channel=examples_channel,
        offset=examples_offset,
        frames=options.parse_frame_option(frames),
        steps=steps,
        seed=seed,
        threads=threads,
        overwrite=overwrite,
    )
    with contextlib.closing(events):  # type: ignore[type-var]
        show_progress(_show_training_progress(events), "wrote")


def _show_training_progress(events: Iterator[Event | TrainingProgress]) -> Iterator[Event]:
    """Display the TrainingProgress events, and yield all others."""
    from rich.progress import Progress

    from unwire.segmentation.run import TrainingProgress

    with contextlib.ExitStack() as stack:
        bar = Progress(disable=not sys.stdout.isatty(), refresh_per_second=4)
        task = bar.add_task("learning")
        for event in events:
            if not isinstance(event, TrainingProgress):
                stack.close()
                yield event
            elif not bar.disable:
                bar.update(task, completed=event.completed_steps, total=event.total_steps)
                if not event.completed_steps:
                    stack.enter_context(bar)
            elif event.completed_steps * _PROGRESS_LINE_COUNT % event.total_steps < _PROGRESS_LINE_COUNT:
                print(f"learning: step {event.completed_steps}/{event.total_steps}", flush=True)
                emit_event("progress", stage="learning", done=event.completed_steps, total=event.total_steps)
