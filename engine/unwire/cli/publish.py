"""`unwire publish`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

import unwire
from unwire.cli.batch import SHOT_PLACEHOLDER, ShotArgument, ShotFiles, run_for_each_shot
from unwire.cli.progress import run_with_progress
from unwire.command_events import emit_event


def _print_plugin_path(requested: bool) -> None:
    if requested:
        print(Path(unwire.__file__).with_name("publish") / "pyblish_plugins")
        raise Exit


def publish(
    context: Context,
    shots: ShotFiles,
    to: Annotated[
        Path, Option(metavar="DIR", help="The parent of v001, v002... Several shots get DIR/NAME, or replace {shot}.")
    ],
    result: Annotated[str | None, Option(metavar="SEQ", help="Default: the frames that QC checked.")] = None,
    qc: Annotated[Path | None, Option(metavar="DIR", help="QC directory. Default: the shot file's last.")] = None,
    accept: Annotated[str | None, Option(metavar="REASON", help="Accept all blocking findings.")] = None,
    pyblish_path: Annotated[
        bool, Option("--pyblish-path", callback=_print_plugin_path, is_eager=True, help="Print the plug-in path.")
    ] = False,
) -> None:
    """Copy a result that passed QC into the next version. Exits 1 if QC blocks or is out of date."""
    from unwire.publish.run import Published, publish_steps

    def publish_shot(shot: ShotArgument) -> str:
        root = shot.expand_path(to, SHOT_PLACEHOLDER) or to
        qc_directory = shot.expand_path(qc, SHOT_PLACEHOLDER)
        steps = publish_steps(
            shot.source, root, qc=qc_directory, result=result, accept=accept, skip_unchanged=shot.is_in_batch
        )
        published = run_with_progress(Published, steps, "copied")
        accepted = f", with {count} accepted" if (count := published.report.counts["accepted"]) else ""
        verb = "Published" if published.is_new else "Already published"
        print(f"{verb} {published.report.result}{accepted}, as")
        print(published.path.absolute())
        emit_event("result", directory=str(published.path.absolute()))
        return f"{verb} as {published.path.absolute()}"

    run_for_each_shot(shots, context, publish_shot)
