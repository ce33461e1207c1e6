"""Moves shapes between Roto nodes and the shot model, through the engine. Call these on the task thread."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Sequence

import nuke

from unwire.errors import ErrorCode
from unwire.shot import Paint, Shot, Wire, save
from unwire_nuke import host, knobs, shapes
from unwire_nuke.task_runner import EngineError, TaskRunner


def import_wires(
    runner: TaskRunner, source: nuke.Node | None, shot: Shot, offset: int, as_paint: bool = False
) -> tuple[Wire, ...] | None:
    """Return the wires that `source` draws on the plate of `shot`, or None if its matte is not only Roto shapes.

    With `as_paint`, one wire has all the shapes. Raise UnsupportedRotoError if the engine cannot draw them.
    """

    def bake_rotos() -> str:
        with host.disable_proxy_mode():
            plate, frames = host.require_input(runner.unwire_node), knobs.get_frame_range(runner.unwire_node)
            rotos = shapes.list_live_rotos(source, plate)
            return "".join(shapes.bake_roto(roto, frames, offset, plate.format().pixelAspect()) for roto in rotos)

    text = runner.call_host(bake_rotos)
    if not text:
        return None
    fields = {"path": None, "text": text, "offset": 0, "holdout": as_paint}
    try:
        response = runner.call_service("Reading the shapes", "import roto", _get_plate_shot(shot), **fields)
    except EngineError as error:
        if error.status.error_code == ErrorCode.NO_SHAPES:
            return ()
        if error.status.error_code == ErrorCode.UNSUPPORTED_ROTO:
            raise shapes.UnsupportedRotoError(f"the engine {error.status.reply['cause']}") from None
        raise
    runner.notes += [note for note in response["notes"] if note not in runner.notes]
    return tuple(response["wires"])


def import_paint(runner: TaskRunner, source: nuke.Node | None, shot: Shot, offset: int) -> Paint | None:
    """As `import_wires`, but return all the shapes as one stack."""
    wires = import_wires(runner, source, shot, offset, as_paint=True)
    if not wires:
        return None if wires is None else Paint()
    assert isinstance(wires[0].source, Paint)
    return wires[0].source


def paste_wires(runner: TaskRunner, shot: Shot, wires: Sequence[Wire], offset: int) -> nuke.Node:
    """Paste `wires`, which are on the plate of `shot`, beside the Unwire node. Return the unconnected result."""
    with tempfile.TemporaryDirectory() as temp_directory:
        shot_path, roto_path = Path(temp_directory, "wires.unwire"), Path(temp_directory, "wires.nk")
        save(replace(_get_plate_shot(shot), wires=tuple(wires)), shot_path)
        try:
            runner.run_command("Exporting", "export", shot_path, "-o", roto_path, f"--offset={offset}")
        except EngineError as error:
            # Do not name the temporary file.
            raise EngineError(replace(error.status, error=error.status.error.replace(f"{shot_path}: ", ""))) from None
        return runner.call_host(_paste_nodes, runner.unwire_node, roto_path)


def _get_plate_shot(shot: Shot) -> Shot:
    return Shot(shot.plate, shot.frames, shot.colourspace, shot.layer)


def _paste_nodes(node: nuke.Group, script_path: Path) -> nuke.Node:
    with node.parent():
        # Nuke connects pasted nodes to the selection.
        for selected_node in nuke.selectedNodes():
            selected_node.setSelected(False)
        roto = nuke.nodePaste(script_path.as_posix())
    assert roto is not None
    roto.setXYpos(node.xpos() - 150, node.ypos() - 60)
    return roto
