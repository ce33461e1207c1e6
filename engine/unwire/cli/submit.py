"""`unwire submit`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unwire.cli import options
from unwire.command_events import emit_event
from unwire.errors import InputError
from unwire.farm.submit_options import SubmitOptions, find_executable

_NODES_PANEL = "Nodes"


def submit(
    shots: Annotated[list[Path], Argument(metavar="SHOT...", help="One or more .unwire shot files.")],
    farm: Annotated[
        str | None, Option(metavar="openjd|deadline|opencue", envvar="UNWIRE_FARM", help="The scheduler.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Readable by all nodes. Default: farm/NAME beside the shot."),
    ] = None,
    frames: options.Frames = None,
    chunk: Annotated[
        int | None, Option(metavar="N", help="Frames per task. Default: 50 to 200, by the cost of a frame.")
    ] = None,
    priority: Annotated[int | None, Option(metavar="0-100", help="Default: the scheduler's.")] = None,
    qc: Annotated[bool, Option(help="Run QC once the frames are rendered.")] = True,
    overwrite: options.Overwrite = False,
    send: Annotated[bool, Option(help="Send the job, if the scheduler's client is installed.")] = True,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Used by all tasks.", rich_help_panel=_NODES_PANEL)] = "cpu",
    cores: Annotated[int | None, Option(metavar="N", help="Cores per task.", rich_help_panel=_NODES_PANEL)] = None,
    pool: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A Deadline pool, OpenCue tag or Deadline Cloud queue ID.",
            rich_help_panel=_NODES_PANEL,
        ),
    ] = None,
    group: Annotated[str | None, Option(metavar="NAME", help="A Deadline group.", rich_help_panel=_NODES_PANEL)] = None,
    aliases: Annotated[
        list[str] | None,
        Option(
            "--map",
            metavar="A=B",
            help="Two paths of a directory, as in P:/show=/mnt/show. Repeatable. Default: $UNWIRE_MAP, split at ;",
            rich_help_panel=_NODES_PANEL,
        ),
    ] = None,
    executable: Annotated[
        str | None,
        Option(
            metavar="FILE",
            envvar="UNWIRE_FARM_EXECUTABLE",
            help="The path of `unwire` on the nodes. Default: its path on this machine.",
            rich_help_panel=_NODES_PANEL,
        ),
    ] = None,
) -> None:
    """Create a farm job for each shot: render tasks, then QC. Send the jobs if the scheduler's client is installed."""
    from unwire.farm.path_mapping import parse_alias
    from unwire.farm.submit import SubmitResult, submit_steps

    if not farm:
        raise InputError("no scheduler is selected; set --farm or $UNWIRE_FARM to openjd, deadline or opencue")
    aliases = aliases or [alias for alias in os.environ.get("UNWIRE_MAP", "").split(";") if alias.strip()]
    submit_options = SubmitOptions(
        farm=farm.lower(),
        directory=output or shots[0].parent / "farm" / shots[0].stem,
        frames=options.parse_frame_option(frames),
        chunk_size=chunk,
        device=device.lower(),
        cores=cores,
        priority=priority,
        pool=pool or None,
        group=group or None,
        aliases=[parse_alias(alias) for alias in aliases],
        executable=executable or find_executable(),
        qc=qc,
        overwrite=overwrite,
        send=send,
    )
    for step in submit_steps(shots, submit_options):
        print(step.summary if isinstance(step, SubmitResult) else step, flush=True)
        if isinstance(step, SubmitResult):
            emit_event("result", sent=step.sent, summary=step.summary)
