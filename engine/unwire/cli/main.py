"""The `unwire` command: registers the subcommands, and reports an UnwireError as one line and an exit code."""

import io
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import unwire
from unwire.cli import (
    blender,
    demo,
    detect,
    doctor,
    evaluate,
    find,
    matte,
    new,
    override,
    publish,
    qc,
    render,
    review,
    roto,
    segment,
    spots,
    status,
    submit,
    task,
    track,
    train,
    view,
    wire,
    worker,
)
from unwire.cli.memory_limit import report_memory_errors
from unwire.cli.sequence_arguments import join_sequence_arguments
from unwire.command_events import report_error
from unwire.errors import UnwireError


class _PlainHelpGroup(TyperGroup):
    """Formats the command list as plain text, because importing Rich would take 40% of `unwire --help`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, join_sequence_arguments(args))

    def format_help(self, ctx: Any, formatter: Any) -> None:
        page = ctx.make_formatter()
        self.format_usage(ctx, page)
        self.format_help_text(ctx, page)
        options = [row for parameter in self.get_params(ctx) if (row := parameter.get_help_record(ctx))]
        commands = [(name, (command.help or "").partition("\n\n")[0]) for name, command in self.commands.items()]
        for title, rows in (("Options", options), ("Commands", commands)):
            with page.section(title):
                page.write_dl(rows)
        # Typer expects format_help to print the text.
        print(page.getvalue(), end="")


app = typer.Typer(
    cls=_PlainHelpGroup,
    help="Stunt-wire removal for film plates.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(render.render)
app.command()(view.view)
app.command()(new.new)
app.command()(matte.matte)
app.command()(find.find)
app.command()(track.track)
app.command("wire")(wire.edit_wire)
app.command("restore")(override.restore_plate)
app.command("override")(override.edit_override)
app.command()(segment.segment)
app.command("import")(roto.import_shapes)
app.command("export")(roto.export_shapes)
app.command("spots")(spots.list_spots)
app.command()(qc.qc)
app.command()(qc.accept)
app.command("review")(review.make_review)
app.command()(publish.publish)
app.command("status")(status.report_status)
app.command()(submit.submit)
app.command()(task.task)
app.command()(detect.detect)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(demo.demo)
app.command()(doctor.doctor)
app.command()(blender.blender)
app.command()(worker.worker)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"unwire {unwire.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    # ONNX Runtime sends telemetry by default.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # SystemExit unwinds the stack, so temporary files are deleted as on Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with report_memory_errors():
            app()
    except UnwireError as error:
        report_error(error)
        sys.exit(error.exit_code)
