"""Reading the status of one shot."""

import contextlib
import functools
from collections.abc import Sequence as AbstractSequence
from pathlib import Path

from unwire.errors import InputError, UnwireError, is_out_of_memory
from unwire.plates.file_properties import use_recorded_properties
from unwire.plates.image import compute_file_digest
from unwire.plates.sequence import Sequence
from unwire.plates.view_patterns import substitute_view
from unwire.publish.history import PublishedVersion, read_last_version, read_version
from unwire.qc.report import Report
from unwire.qc.report_directory import PAGE_FILE_NAME, REPORT_FILE_NAME, ReportDirectory
from unwire.qc.summary import count_groups, describe_group, group_findings
from unwire.render.frame_states import FrameState
from unwire.render.views import ShotView, split_views
from unwire.shot import Shot, links, load
from unwire.status.discovery import get_shot_name
from unwire.status.frames import OutputStatus
from unwire.status.model import PublishStatus, QcStatus, ShotStatus

_MAX_FAILURES = 3
_MAX_DESCRIPTIONS = 5
_STATE_RANKS = {state: rank for rank, state in enumerate(FrameState)}


def read_shot_status(
    shot_file: Path, publish_roots: AbstractSequence[Path] = (), *, with_thumbnail: bool = False
) -> ShotStatus:
    """An error is returned in the status. `publish_roots` are searched if the shot has no link to a version."""
    status = ShotStatus(shot_file, get_shot_name(shot_file))
    try:
        shot = load(shot_file)
        status.wire_names = [wire.name for wire in shot.wires if wire.enabled]
        version = _find_version(shot_file, shot, tuple(publish_roots))
        status.published = PublishStatus(version.path, version.created, is_current=False) if version else None
        groups = split_views(shot).group_by_file()
        outputs = [OutputStatus(views) for views in groups]
        with use_recorded_properties({k: v for output in outputs for k, v in output.recorded_properties.items()}):
            _read_frames(status, outputs)
            results = _read_delivery(status, groups, outputs, version)
            if with_thumbnail:
                from unwire.status.thumbnail import make_thumbnail

                status.thumbnail = make_thumbnail(outputs[0], status)
            for output, result in zip(outputs, results, strict=True):
                output.save_records(result)
    except UnwireError as error:
        if is_out_of_memory(error):
            raise
        status.error = str(error.to_fields()["summary"]).removeprefix(f"{shot_file}: ")
    return status


def _read_frames(status: ShotStatus, outputs: list[OutputStatus]) -> None:
    """A frame has the worst state of its views."""
    states: dict[int, FrameState] = {}
    marked_frames, failures = set[int](), dict[str, None]()
    status.frames = sorted({frame for output in outputs for frame in output.frames})
    for output in outputs:
        output.open_inputs()
        for frame, is_marked, state, cause in output.inspect_frames():
            states[frame] = min(state, states.get(frame, state), key=_STATE_RANKS.__getitem__)
            marked_frames.update([frame] * is_marked)
            failures |= {cause: None} if cause else {}
    status.marked_frames = sorted(marked_frames)
    status.failures = list(failures)[:_MAX_FAILURES]
    for frame in status.frames:
        status.frames_by_state[states[frame]].append(frame)


def _read_delivery(
    status: ShotStatus, groups: list[list[ShotView]], outputs: list[OutputStatus], version: PublishedVersion | None
) -> list[Sequence | None]:
    """Set the QC, review and publish fields, and return the sequence that QC checked for each of `outputs`."""
    directory = ReportDirectory.for_shot_file(status.file)
    if (movie := links.read_link(directory.path / REPORT_FILE_NAME, links.REVIEW)) and movie.is_file():
        status.review_movie = movie
    report = directory.load() if directory.exists else None
    results = [output.output for output in outputs]
    if report:
        with contextlib.suppress(InputError):
            results = [Sequence.parse(substitute_view(report.result, views[0].token)) for views in groups]
    digests: dict[tuple[int, str | None], str | None] = {}
    for views, result in zip(groups, results, strict=True):
        for frame in status.frames if report or version else ():
            digest = _hash_if_present(result, frame) if result else None
            digests |= {(frame, view.name): digest for view in views}
    # Frames that were painted into another sequence do not depend on the shot's own output.
    is_own_output = all(
        _is_same_sequence(result, x.output, x.frames[0]) for result, x in zip(results, outputs, strict=True)
    )
    is_up_to_date = not (is_own_output and (status.frames_by_state["stale"] or status.frames_by_state["failed"]))
    if report:
        checked = {(result.frame, result.view): result.sha256 for result in report.frame_results}
        is_current = is_up_to_date and bool(digests) and digests.items() <= checked.items()
        status.qc = _summarise_report(report, directory, is_current, set(status.frames))
    if version:
        is_current = is_up_to_date and version.result_digests == set(digests.values())
        status.published = PublishStatus(version.path, version.created, is_current)
    return results


def _is_same_sequence(first: Sequence | None, second: Sequence | None, frame: int) -> bool:
    return bool(first and second and first.get_path(frame).resolve() == second.get_path(frame).resolve())


def _hash_if_present(sequence: Sequence, frame: int) -> str | None:
    with contextlib.suppress(InputError):
        return compute_file_digest(sequence.get_path(frame), frame)
    return None


def _summarise_report(report: Report, directory: ReportDirectory, is_current: bool, frames: set[int]) -> QcStatus:
    # As in publishing, frames that have left the shot's range do not count.
    findings = [finding for finding in report.findings if finding.frame in frames]
    counts = count_groups(all_groups := group_findings(report, findings))
    groups = [group for group in all_groups if group.state != "accepted"]
    return QcStatus(
        page=directory.path / PAGE_FILE_NAME,
        is_current=is_current,
        blocking_count=counts["block"],
        warning_count=counts["warn"],
        accepted_count=counts["accepted"],
        descriptions=[f"{group.state}: {describe_group(group)}" for group in groups[:_MAX_DESCRIPTIONS]],
        worst_frame=groups[0].worst.frame if groups else None,
    )


def _find_version(shot_file: Path, shot: Shot, publish_roots: tuple[Path, ...]) -> PublishedVersion | None:
    if (linked := links.read_link(shot_file, links.PUBLISHED)) and (version := read_version(linked)):
        return version
    return _index_versions(publish_roots).get((shot_file.stem, shot.plate.resolve()))


@functools.lru_cache(1)
def _index_versions(roots: tuple[Path, ...]) -> dict[tuple[str, Path], PublishedVersion]:
    """Return the last version of each root by name and plate. Release 0.2.0 wrote no link to them."""
    versions = sorted(filter(None, map(read_last_version, roots)), key=lambda version: version.created)
    return {(version.name, version.plate.resolve()): version for version in versions}
