"""`unwire find`: propose the wires of a shot, and add the confident ones."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unwire import shot as shots
from unwire.cli.roto import ShotFile
from unwire.cli.track import parse_range, run_tracking, select_view
from unwire.command_events import emit_event
from unwire.errors import InputError

if TYPE_CHECKING:
    from unwire.roto.tracking.find import Proposal


def find(
    shot_file: ShotFile,
    list_only: Annotated[bool, typer.Option("--list", help="List the proposals and add none.")] = False,
    frames: Annotated[str | None, typer.Option(metavar="RANGE", help="Search only these, such as 1001-1050.")] = None,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="The view of a stereo plate. Default: the main view.")
    ] = None,
    proposals_file: Annotated[
        Path | None, typer.Option("--proposals", metavar="FILE", help="Write all proposals to this shot file.")
    ] = None,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add this wire from --proposals, without searching.")
    ] = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="Default: one per core.")] = None,
) -> None:
    """Find and track the wires of a shot, and add the confident ones to it."""
    from unwire.render.shot_loader import open_wire_plate
    from unwire.roto.tracking.find import WireFinder

    shot = shots.load(shot_file)
    if accept:
        if proposals_file is None or list_only or frames or view:
            raise InputError("--accept needs --proposals FILE, and excludes --list, --frames and --view", shot_file)
        wires = [_load_proposal(proposals_file, name) for name in dict.fromkeys(accept)]
        print(f"{shot_file}: added {_format_names(_add_wires(shot_file, wires))}")
        return
    if proposals_file is not None:
        _validate_destination(proposals_file, shot_file)
    try:
        view = select_view(shot, view)
        finder = WireFinder(shot, open_wire_plate(shot, None, view), parse_range("--frames", frames), view, threads)
        run_tracking(finder, "searching")
        proposals = finder.list_proposals()
    except InputError as error:
        raise InputError(error.cause, error.path or shot_file, error.frame) from None
    confident = [proposal for proposal in proposals if proposal.is_confident and not list_only]
    names = _add_wires(shot_file, [proposal.wire for proposal in confident]) if confident else []
    # The confident proposals come first, and a concurrent edit may have taken their names.
    renamed = [replace(item, wire=replace(item.wire, name=name)) for item, name in zip(confident, names, strict=True)]
    if proposals_file is not None:
        _save_proposals(shot, proposals, proposals_file)
    _report_proposals(shot_file, renamed + proposals[len(renamed) :], len(renamed), list_only)


def _validate_destination(path: Path, shot_file: Path) -> None:
    """Raise InputError unless `path` is new, empty, or a list of proposals from an earlier search."""
    if not path.parent.is_dir():
        raise InputError("the directory of --proposals does not exist", path)
    if path.exists() and path.stat().st_size and (path.samefile(shot_file) or not _is_proposals_file(path)):
        raise InputError("--proposals would overwrite a file that is not a list of proposals", path)


def _is_proposals_file(path: Path) -> bool:
    try:
        shot = shots.load(path)
    except InputError:
        return False
    return shot.output is None and not any(wire.enabled for wire in shot.wires)


def _save_proposals(shot: shots.Shot, proposals: list[Proposal], path: Path) -> None:
    """Write a shot file without an output, whose wires are disabled until they are accepted."""
    wires = tuple(replace(proposal.wire, enabled=False) for proposal in proposals)
    shots.save(shots.Shot(shot.plate, shot.frames, shot.colourspace, shot.layer, wires=wires), path)


def _load_proposal(path: Path, name: str) -> shots.Wire:
    try:
        return replace(shots.load(path).wire(name), enabled=True)
    except InputError as error:
        raise InputError(error.cause, path) from None


def _add_wires(shot_file: Path, wires: list[shots.Wire]) -> list[str]:
    """Add those of `wires` that the saved shot does not have, and return the names that all of them have in it."""
    from unwire.roto.tracking.merging import add_wires, update_shot_file

    names: list[str] = []

    def add_to_shot(saved: shots.Shot) -> shots.Shot:
        updated = add_wires(saved, wires)
        names.extend(next(other.name for other in updated.wires if other.source == wire.source) for wire in wires)
        return updated

    update_shot_file(shot_file, add_to_shot)
    return names


def _report_proposals(shot_file: Path, proposals: list[Proposal], added_count: int, list_only: bool) -> None:
    rows = []
    for index, proposal in enumerate(proposals):
        spline = proposal.wire.source
        assert isinstance(spline, shots.Spline)
        frames = [proposal.frame, *(key.frame for key in spline.tracked)]
        points = [[point.x, point.y] for point in spline.keys[0].points]
        x, y = points[len(points) // 2]
        state = "added" if index < added_count else "confident" if proposal.is_confident else "doubtful"
        location = f'--frame {proposal.frame} --points "{x:.0f},{y:.0f}"'
        frame_range = shots.FrameRange(min(frames), max(frames))
        print(proposal.wire.name, f"{proposal.score:.2f}", state, frame_range, location, proposal.reason, sep="\t")
        rows.append(
            {
                "name": proposal.wire.name,
                "score": proposal.score,
                "confident": proposal.is_confident,
                "added": index < added_count,
                "reason": proposal.reason,
                "frame": proposal.frame,
                "first": frame_range.first,
                "last": frame_range.last,
                "points": points,
            }
        )
    if not proposals:
        print(f"{shot_file}: no unmarked wires found")
    elif not list_only:
        print(f"{shot_file}: added {_format_names([proposal.wire.name for proposal in proposals[:added_count]])}")
    emit_event("result", proposals=rows)


def _format_names(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "no wires"
