"""Publish a shot."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unwire.concurrency import get_core_count, map_in_order, open_thread_pool
from unwire.errors import UnwireError
from unwire.events import Event, FrameDone, Notice, Started
from unwire.files import MANIFEST_NAME, write_text
from unwire.imaging.masks import close_mask, merge_masks
from unwire.plates import output_files
from unwire.plates.image import read_header
from unwire.plates.plate import read_plate_image
from unwire.plates.sequence import Sequence
from unwire.plates.view_patterns import has_view_token, substitute_view
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.publish import gate
from unwire.publish.history import PublishedVersion, read_last_version
from unwire.publish.manifest import Origin, build_manifest
from unwire.publish.versions import FileEntry, StagingDirectory, open_staging_directory
from unwire.qc.delivery import Delivery
from unwire.qc.differences import find_changes
from unwire.qc.findings import FrameResult
from unwire.qc.headers import are_comparable
from unwire.qc.report import Report, format_json
from unwire.qc.report_directory import PAGE_FILE_NAME, REPORT_FILE_NAME, ReportDirectory
from unwire.qc.views import open_deliveries
from unwire.render.mattes import write_matte
from unwire.render.shot_loader import PathName
from unwire.shot import links, load, save

_ORIGIN_KINDS = {output_files.OutputState.UNMODIFIED: "rendered", output_files.OutputState.MODIFIED: "painted"}


@dataclass(frozen=True)
class Published:
    """The last event. `path` is the version directory, which `is_new` unless `skip_unchanged` found it."""

    path: Path
    report: Report
    is_new: bool = True


def publish_shot(shot_file: PathName, root: PathName, **options: PathName | None) -> Path:
    """Publish and return the new version directory. See `publish_steps` for `options`."""
    steps = publish_steps(shot_file, root, **options)  # type: ignore[arg-type]
    return [event.path for event in steps if isinstance(event, Published)][-1]


def publish_steps(
    shot_file: PathName,
    root: PathName,
    *,
    qc: PathName | None = None,
    result: PathName | None = None,
    accept: str | None = None,
    skip_unchanged: bool = False,
) -> Iterator[Event | Published]:
    """Yield Started, a FrameDone for each frame, and Published. Closing the iterator earlier publishes nothing.

    `qc` and `result` default to those of the shot's last QC run. `accept` is a reason for accepting all blocking
    findings. With `skip_unchanged`, nothing is copied if the last version has the same frames and acceptances.
    Raises PublishRejectedError or another UnwireError.
    """
    shot_file, root = Path(shot_file), Path(root).expanduser()
    shot = load(shot_file)
    qc_directory = ReportDirectory(Path(qc)) if qc else ReportDirectory.for_shot_file(shot_file)
    if not qc_directory.exists:
        raise gate.PublishRejectedError("no QC report found; run `unwire qc` first, or pass --qc", qc_directory.path)
    report = qc_directory.load()
    result = result or report.result
    deliveries = open_deliveries(shot, result, check_staleness=True)
    for delivery in deliveries:
        view_results = tuple(x for x in report.frame_results if x.view == delivery.view)
        gate.check_current(delivery, replace(report, frame_results=view_results), qc_directory.path)
    frames = deliveries[0].frames
    views = [delivery.view for delivery in deliveries]
    # Omit frames that were removed from the shot's range after QC.
    current_results = (x for x in report.frame_results if x.frame in shot.frames and x.view in views)
    report = replace(report, name=shot_file.stem, frame_results=tuple(current_results))
    if accept is not None and (open_findings := report.list_open_findings()):
        accepted = qc_directory.set_acceptance(open_findings, accept).accepted
        report = replace(report, accepted={**report.accepted, **accepted})
    gate.check_passed(report, qc_directory.path)
    if skip_unchanged and (last := read_last_version(root)) and _has_same_result(last, report):
        yield from _link_version(shot_file, last.path)
        yield Published(last.path, replace(report, published_version=last.path.name), is_new=False)
        return
    frame_results = {(x.frame, x.view): x for x in report.frame_results}
    files: list[FileEntry] = []
    origins: dict[int, Origin] = {}
    thread_count = min(get_core_count(None), 8)
    sources = {delivery.sequence.get_path(frame) for delivery in deliveries for frame in frames}
    result_name = Path(result if has_view_token(result) and len(deliveries) > 1 else str(deliveries[0].sequence)).name
    # Views whose files have the same name each get a subdirectory.
    result_directory = "result/%V" if len({source.name for source in sources}) < len(sources) else "result"
    matte_name = "matte/matte.%V.####.exr" if views[0] else "matte/matte.####.exr"
    with open_staging_directory(root, sum(source.stat().st_size for source in sources)) as staging:

        def stage_frame(frame: int) -> tuple[list[FileEntry], Origin]:
            entries, view_origins = [], []
            for delivery in deliveries:
                if delivery.is_first_in_file:
                    source = delivery.sequence.get_path(frame)
                    name = substitute_view(result_directory, delivery.view) / source.name
                    entries.append(copy := staging.copy_file(source, name.as_posix(), frame))
                    view_origins.append(_read_origin(source, frame))
                matte_path = Sequence.parse(substitute_view(matte_name, delivery.view)).get_path(frame)
                entries.append(_stage_matte(staging, delivery, frame_results[frame, delivery.view], copy, matte_path))
            return entries, next((origin for origin in view_origins if origin.kind != "rendered"), view_origins[0])

        yield Started(tuple(frames))
        with open_thread_pool(thread_count) as pool:
            staged = map_in_order(pool, stage_frame, frames, thread_count)
            for frame, (entries, origins[frame]) in zip(frames, staged, strict=True):
                files += entries
                yield FrameDone(frame, staging.path / entries[0].path)
        names = {
            "result": f"{result_directory}/{result_name}",
            "matte": matte_name,
            "shot": shot_file.name,
            "report": f"qc/{REPORT_FILE_NAME}",
        }
        save(shot, staging.path / names["shot"])

        def write_metadata(version: str) -> list[FileEntry]:
            final_report = replace(report, published_version=version, result=staging.path / names["result"])
            ReportDirectory(staging.path / "qc").save(final_report, qc_directory.crops)
            all_files = [*files, *map(staging.create_entry, (names["shot"], names["report"], f"qc/{PAGE_FILE_NAME}"))]
            manifest = build_manifest(shot, final_report, names, origins, all_files, staging.path)
            write_text(staging.path / MANIFEST_NAME, format_json(manifest))
            return all_files

        path = staging.commit_version(write_metadata)
    yield from _link_version(shot_file, path)
    yield Published(path, replace(report, published_version=path.name))


def _has_same_result(version: PublishedVersion, report: Report) -> bool:
    accepted_ids = {finding.id for finding in report.findings if finding.id in report.accepted}
    digests = {result.sha256 for result in report.frame_results}
    return version.name == report.name and version.result_digests == digests and version.accepted_ids == accepted_ids


def _link_version(shot_file: Path, version: Path) -> Iterator[Notice]:
    try:
        links.write_link(shot_file, links.PUBLISHED, version)
    except (UnwireError, UnicodeError) as error:
        yield Notice(f"`unwire status` may not find this version: {error}")


def _read_origin(source: Path, frame: int) -> Origin:
    state, metadata = output_files.inspect_output(source, frame, "repair")
    attributes = (metadata.get(ATTRIBUTE_PREFIX + name) for name in ("version", "model", "device", "engine"))
    return Origin(_ORIGIN_KINDS.get(state, "external"), *attributes)


def _stage_matte(
    staging: StagingDirectory, delivery: Delivery, expected: FrameResult, copy: FileEntry, matte_path: Path
) -> FileEntry:
    """Check `copy`, the staged result, against `expected`, and write the view's repair matte."""
    frame = expected.frame
    plate = delivery.plate.read(frame)
    # The frame or its inputs may have changed since the first check.
    gate.check_frame(delivery, expected, copy.sha256)
    result = read_plate_image(read_header(staging.path / copy.path, frame), delivery.shot.layer)
    masks = delivery.wires.build_masks(frame, plate, delivery.plate.encoding) if delivery.wires else None
    matte = masks.compute_repair_matte() if masks else None
    # Manual paint may extend beyond the repair matte.
    if are_comparable(plate, result) and (changed := find_changes(plate.colour, result.colour)):
        is_outside = matte.extract_window(changed.window) == 0 if matte else np.True_
        is_painted = (changed.pixels & is_outside).any()
        outside = (close_mask(changed) if is_painted else changed).pixels & is_outside
        matte = merge_masks([matte, replace(changed, pixels=outside.astype(np.float32))])
    write_matte(staging.path / matte_path, matte, plate.geometry)
    return staging.create_entry(matte_path.as_posix())
