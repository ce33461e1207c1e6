"""Run QC on a shot."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import unwire
from unwire.concurrency import disable_opencv_threads, get_core_count, map_in_order, open_thread_pool
from unwire.errors import UnwireError
from unwire.events import Event, FrameDone, Notice, Started
from unwire.plates import output_files
from unwire.plates.sequence import describe_frames
from unwire.plates.view_patterns import substitute_view
from unwire.qc.crop_sites import CropSite, select_crop_sites
from unwire.qc.crops import CROP_SUFFIXES, compute_crop_window, get_crop_path, write_crops
from unwire.qc.delivery import Delivery
from unwire.qc.findings import FrameResult
from unwire.qc.frame_checker import FrameChecker
from unwire.qc.report import Report, get_utc_timestamp
from unwire.qc.report_directory import ReportDirectory
from unwire.qc.tracks import resolve_candidates
from unwire.qc.views import format_view_pattern, open_deliveries
from unwire.render.output_guard import OutputGuard
from unwire.render.shot_loader import PathName
from unwire.runtime.detector import Detector
from unwire.shot import Shot

_MAX_THREADS = 8


@dataclass(frozen=True)
class QcCompleted:
    """The last event, emitted after the report is saved in `directory`."""

    report: Report
    directory: Path


@dataclass(frozen=True, kw_only=True)
class QcOptions:
    """Set `shot_file` only if the shot has the settings of the render. `model` is the detector's ONNX file."""

    shot_file: Path | None = None
    frames: Iterable[int] | None = None
    detector: bool = True
    model: Path | None = None
    device: str = "auto"
    threads: int | None = None
    overwrite: bool = False


def run_qc(shot: Shot, result: PathName, output_directory: PathName, options: QcOptions | None = None) -> Report:
    *_, completed = run_qc_steps(shot, result, output_directory, options)
    assert isinstance(completed, QcCompleted)
    return completed.report


def run_qc_steps(
    shot: Shot, result: PathName, output_directory: PathName, options: QcOptions | None = None
) -> Iterator[Event | QcCompleted]:
    """Yield Started, a FrameDone for each frame without a valid stored result, and QcCompleted."""
    options = options or QcOptions()
    directory = ReportDirectory(Path(output_directory))
    deliveries = open_deliveries(shot, result, options.frames, check_staleness=options.shot_file is not None)
    main = deliveries[0]
    directories = _list_view_directories(directory, deliveries)
    thread_count = min(get_core_count(options.threads), _MAX_THREADS)
    previous = directory.load_replaceable_report(options.overwrite)
    detector = Detector(options.model, options.device) if options.detector else None
    checkers = {delivery.view: FrameChecker(delivery, detector) for delivery in deliveries}
    stored_results = {stored.context_digest: stored for stored in previous.frame_results} if previous else {}
    results: dict[tuple[int, str | None], FrameResult] = {}
    pending_views: dict[int, list[str | None]] = {}
    for frame in main.frames:
        for view, checker in checkers.items():
            checker.move_to(frame)
            initial = checker.create_initial_result(frame)
            digest = initial.context_digest
            if digest in stored_results and directories[view].read_heat_map_context(frame) == digest:
                results[frame, view] = stored_results[digest]
            else:
                results[frame, view] = initial
                pending_views.setdefault(frame, []).append(view)
    pending_frames = list(pending_views)
    guards = {view: OutputGuard(entry.heat, "heat", options.overwrite) for view, entry in directories.items()}
    for delivery in deliveries:
        _prepare_directory(directories[delivery.view], delivery, pending_frames, guards[delivery.view])
    yield from _create_notices(main, detector, options.frames is None)
    current_frames = tuple(frame for frame in main.frames if frame not in pending_views)
    yield Started(tuple(pending_frames), current_frames, detector.device if detector else "cpu")

    def check_frame(frame: int) -> int:
        for view in pending_views[frame]:
            results[frame, view], heat = checkers[view].check_frame(results[frame, view])
            geometry = checkers[view].delivery.plate.read_geometry(frame)
            with guards[view].protect_frame(frame):
                directories[view].write_heat_map(results[frame, view], heat, geometry)
        return frame

    disable_opencv_threads()
    with open_thread_pool(thread_count) as pool:
        for frame in map_in_order(pool, check_frame, pending_frames, thread_count):
            for checker in checkers.values():
                checker.move_to(frame)
            yield FrameDone(frame, directory.heat.get_path(frame))
    display = main.plate.read_geometry(main.frames[0]).display
    report = Report(
        name=options.shot_file.stem if options.shot_file else _derive_shot_name(main),
        plate=format_view_pattern(shot.plate, main.plate.sequence).absolute(),
        result=format_view_pattern(result, main.sequence).absolute(),
        display=display,
        frame_results=resolve_candidates(results.values(), display),
        version=unwire.__version__,
        created=get_utc_timestamp(),
        detector_digest=detector.digest if detector else None,
        has_matte=main.wires is not None,
        has_shot_file=options.shot_file is not None,
    )
    sites = select_crop_sites(report)
    for delivery in deliveries:
        _write_missing_crops(directories[delivery.view], delivery, sites)
    _remove_unused_crops(directory, sites)
    report = directory.save(report)
    if options.shot_file:
        try:
            directory.link_to_shot_file(options.shot_file)
        except UnwireError as error:
            yield Notice(f"`unwire publish` will need --qc to find this report: {error}")
    yield QcCompleted(report, directory.path)


def _list_view_directories(directory: ReportDirectory, deliveries: list[Delivery]) -> dict[str | None, ReportDirectory]:
    """Return the QC directory of each view. Heat map file names include the view, except for the first."""
    main_view, *views = (delivery.view for delivery in deliveries)
    names = {view: substitute_view("%V", view).name for view in views if view}
    return {main_view: directory, **{view: ReportDirectory(directory.path, name) for view, name in names.items()}}


def _derive_shot_name(delivery: Delivery) -> str:
    return delivery.plate.sequence.name_prefix.rstrip("._- ") or delivery.plate.sequence.directory.absolute().name


def _prepare_directory(
    directory: ReportDirectory, delivery: Delivery, pending_frames: list[int], guard: OutputGuard
) -> None:
    inputs = [delivery.plate.sequence, delivery.sequence, *(delivery.wires.sequences if delivery.wires else ())]
    output_files.check_not_input(directory.heat, pending_frames, inputs, [])
    for frame in pending_frames:
        guard.check_frame(frame)
    output_files.prepare_directory(directory.heat, delivery.frames[0], 0)


def _create_notices(delivery: Delivery, detector: Detector | None, all_frames: bool) -> Iterator[Notice]:
    if detector and detector.cuda_error:
        yield Notice(f"using the CPU: {detector.cuda_error}")
    if not delivery.wires:
        yield Notice("without --matte, every pixel that differs from the plate is checked as part of the repair")
    if all_frames and not delivery.sequence.is_still and (extra := set(delivery.result.frames) - set(delivery.frames)):
        yield Notice(f"ignoring result frames outside the shot's range: {describe_frames(extra)}")


def _write_missing_crops(directory: ReportDirectory, delivery: Delivery, sites: list[CropSite]) -> None:
    sites = [site for site in sites if site.frame_result.view == delivery.view]
    crop_paths = {site.key: [get_crop_path(directory.crops, site, kind) for kind in CROP_SUFFIXES] for site in sites}
    missing = [site for site in sites if not all(path.exists() for path in crop_paths[site.key])]
    for frame in {site.frame_result.frame for site in missing}:
        plate, result = delivery.plate.read(frame).colour, delivery.result.read(frame).colour
        for site in (site for site in missing if site.frame_result.frame == frame):
            heat = directory.read_heat_map(frame, compute_crop_window(site, plate.window))
            write_crops(directory.crops, site, plate, result, delivery.plate.encoding, heat)


def _remove_unused_crops(directory: ReportDirectory, sites: list[CropSite]) -> None:
    keys = {site.key for site in sites}
    for kind, suffix in CROP_SUFFIXES.items():
        for path in directory.crops.glob(f"{'[0-9a-f]' * 16}-{kind}{suffix}"):
            if path.name[:16] not in keys:
                with contextlib.suppress(OSError):
                    path.unlink()
