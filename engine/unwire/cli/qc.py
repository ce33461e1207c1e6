"""`unwire qc` and `unwire accept`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from unwire.cli import options
from unwire.cli.batch import SHOT_PLACEHOLDER, ShotArgument, ShotFailed, run_for_each_shot
from unwire.cli.options import RUN_PANEL
from unwire.cli.progress import run_with_progress
from unwire.command_events import emit_event
from unwire.errors import InputError

if TYPE_CHECKING:
    from unwire.qc.report import Report

_MAX_SUMMARY_LINES = 20


def qc(
    context: Context,
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE [RESULT] | SHOT...",
            help="A plate or shot file, and its frames (default: the shot's output); or shot files, or directories.",
        ),
    ],
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="DIR", help="For qc.json and index.html. Default: the shot file's last."),
    ] = None,
    frames: options.Frames = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1 on warnings too.")] = False,
    overwrite: options.Overwrite = False,
    matte: options.Matte = None,
    matte_channel: options.MatteChannel = None,
    matte_offset: options.MatteOffset = 0,
    roto: options.Roto = None,
    shapes: options.Shapes = None,
    grow: options.Grow = None,
    holdout: options.Holdout = None,
    holdout_channel: options.HoldoutChannel = None,
    colourspace: options.Colourspace = None,
    layer: options.Layer = None,
    cuts: options.Cuts = None,
    detector: Annotated[bool, Option(help="Run MumPy on the repair.", rich_help_panel=RUN_PANEL)] = True,
    model: Annotated[
        Path | None,
        Option("--detector-model", metavar="FILE", help="An ONNX file from `unwire train`.", rich_help_panel=RUN_PANEL),
    ] = None,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="Where the detector runs.", rich_help_panel=RUN_PANEL)
    ] = "auto",
    threads: options.Threads = None,
) -> None:
    """Check a result against its plate. Exits 1 if a blocking finding has not been accepted."""
    from unwire.qc.report_directory import PAGE_FILE_NAME, ReportDirectory
    from unwire.qc.run import QcCompleted, QcOptions, run_qc_steps
    from unwire.qc.summary import format_totals

    def check_shot(argument: ShotArgument) -> str:
        shot = options.open_shot_with_options(argument.source, context)
        shot_file = _as_shot_file(argument.source)
        if not (result := argument.result or shot.output):
            raise InputError("RESULT is missing; pass it after the source, such as clean.####.exr")
        output_path = argument.expand_path(output, SHOT_PLACEHOLDER)
        if not (directory := output_path or (shot_file and ReportDirectory.for_shot_file(shot_file).path)):
            raise InputError("the report directory is missing; pass it with -o, such as -o qc")
        qc_options = QcOptions(
            shot_file=shot_file,
            frames=options.parse_frame_option(frames),
            detector=detector,
            model=model,
            device=device,
            threads=threads,
            overwrite=overwrite,
        )
        completed = run_with_progress(QcCompleted, run_qc_steps(shot, result, directory, qc_options), "checked")
        print_summary(completed.report, completed.directory / PAGE_FILE_NAME)
        if completed.report.list_open_findings(warnings=strict):
            raise ShotFailed(format_totals(completed.report))
        return format_totals(completed.report)

    run_for_each_shot(sources, context, check_shot, takes_result=True)


def accept(
    report: Annotated[str, Argument(metavar="REPORT", help="A QC directory, or a shot file for its last QC.")],
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Finding IDs, from qc.json.")] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Stored in the report and the manifest.")] = None,
    checks: Annotated[
        list[str] | None, Option("--check", metavar="NAME", help="Findings of this check. Repeatable.")
    ] = None,
    frames: Annotated[str | None, Option(metavar="RANGE", help="Findings on these frames.")] = None,
    all_frames: Annotated[bool, Option("--defect", help="Also the other frames of each selected defect.")] = False,
    select_all: Annotated[bool, Option("--all", help="Every finding.")] = False,
    withdraw: Annotated[bool, Option("--withdraw", help="Withdraw an acceptance.")] = False,
) -> None:
    """Accept QC findings, with a reason. An acceptance lasts until the finding or its frame changes."""
    from unwire.qc.report_directory import PAGE_FILE_NAME, REPORT_FILE_NAME, ReportDirectory
    from unwire.qc.summary import add_related_findings

    path = Path(report)
    if shot_file := _as_shot_file(report):
        directory = ReportDirectory.for_shot_file(shot_file)
    else:
        directory = ReportDirectory(path.parent if path.name in (PAGE_FILE_NAME, REPORT_FILE_NAME) else path)
    if not (ids or checks or frames or select_all):
        raise InputError("say which findings: by their ids, or with --check, --frames or --all")
    if (reason is None) != withdraw:
        raise InputError("pass either --reason or --withdraw")
    loaded = directory.load()
    frame_numbers = set(options.parse_frame_option(frames) or ())
    if unknown_ids := sorted(set(ids or ()) - {finding.id for finding in loaded.findings}):
        raise InputError(f"no finding has the id {unknown_ids[0]}", directory.path / REPORT_FILE_NAME)
    selected = [
        finding
        for finding in loaded.findings
        if (not ids or finding.id in ids) and (not checks or finding.check in checks)
        if (not frame_numbers or finding.frame in frame_numbers)
        and (ids or (finding.id in loaded.accepted) == withdraw)
    ]
    if not selected:
        raise InputError(f"no {'accepted' if withdraw else 'open'} finding matches", directory.path / REPORT_FILE_NAME)
    selected = add_related_findings(loaded, selected, all_frames=all_frames)
    print_summary(directory.set_acceptance(selected, reason), directory.path / PAGE_FILE_NAME)


def _as_shot_file(name: str) -> Path | None:
    from unwire.shot import SUFFIX

    return Path(name) if Path(name).suffix.lower() == SUFFIX else None


def print_summary(report: Report, page: Path) -> None:
    from unwire.qc.summary import describe_group, format_totals, group_findings, list_other_lines

    groups = group_findings(report)
    for group in groups[:_MAX_SUMMARY_LINES]:
        print(f"{group.state}: {describe_group(group)}")
    if omitted_count := len(groups[_MAX_SUMMARY_LINES:]):
        print(f"and {omitted_count} more")
    if lines := list_other_lines(report):
        print(f"note: the report lists {len(lines)} other wire-like line{'s' * (len(lines) > 1)}, never marked")
    print(summary := f"{format_totals(report)}. See {page}")
    findings = [{"state": group.state, "text": describe_group(group)} for group in groups[:_MAX_SUMMARY_LINES]]
    emit_event("result", summary=summary, findings=findings)
