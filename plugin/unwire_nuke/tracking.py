"""The Find Wires and Track buttons. Each pastes its result as an ordinary Roto node, and connects it."""

from __future__ import annotations

import functools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import nuke

from unwire.errors import InputError
from unwire.shot import Key, Paint, Shape, Shot, Spline, Stroke, Wire, is_lost, load, pose, runs, save
from unwire_nuke import host, modifiers, roto_transfer, shapes
from unwire_nuke.syncing import SyncResult, resolve_plate_shot, sync_shot
from unwire_nuke.task_runner import EngineError, TaskRunner, button_action, reject_action

_TRACKED_NAME = "shape"
_LOST_EXIT_CODE = 1


class _RotoInput(NamedTuple):
    node: nuke.Node
    input_index: int


@button_action("Find Wires")
def find_wires(runner: TaskRunner) -> None:
    """Add a Roto with a layer for each proposed wire to the wire input. Only the confident proposals are visible."""
    synced = sync_shot(runner)
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "proposals.unwire")
        proposals = runner.run_command("Finding wires", "find", synced.file, "--list", "--proposals", path)["proposals"]
        if not proposals:
            runner.notes.append("No unmarked wire was found.")
            return
        found = load(path)
    wires = []
    for proposal in proposals:
        wire = found.wire(proposal["name"])
        assert isinstance(wire.source, Spline)
        state = "accepted" if proposal["confident"] else "hidden"
        runner.notes.append(f"{wire.name}: {state}, score {proposal['score']:.0%}; {proposal['reason']}")
        lost_frames = [frame for frame in synced.frames if frame in wire.lifetime and is_lost(wire.source, frame)]
        _report_lost_frames(runner, wire, lost_frames, synced.offset)
        keys = tuple(_sample_key(wire.source, frame) for frame in synced.frames if not is_lost(wire.source, frame))
        source = replace(wire.source, keys=keys, tracked=(), lost=())
        wires.append(replace(wire, source=source, enabled=proposal["confident"]))
    roto = roto_transfer.paste_wires(runner, synced.shot, wires, synced.offset)
    name = runner.call_host(_insert_above_wires, runner.unwire_node, roto)
    runner.notes.insert(0, f"{name} has the proposals. Show a layer to accept it; hide or delete it to reject it.")


def track_shapes(node: nuke.Group, direction: str) -> None:
    """Track a Roto from the current frame. `direction` is "forward", "backward" or "both".

    `node` is an UnwireOverride, whose region is tracked, or an Unwire node, whose `track_input` knob selects the Roto.
    """
    unwire_node: nuke.Group | None = node
    if modifiers.is_override(node):
        unwire_node, roto_input = modifiers.find_modified_node(node), _RotoInput(node, modifiers.SHAPES)
    else:
        roto_input = _RotoInput(node, host.HOLDOUT if node["track_input"].value() == "holdout" else host.WIRES)
    if unwire_node is None:
        reject_action("connect this node to the modifiers input of an Unwire node")
        return
    button_action("Track")(functools.partial(_track_roto, roto_input, nuke.frame(), direction))(unwire_node)


def _track_roto(roto_input: _RotoInput, nuke_frame: int, direction: str, runner: TaskRunner) -> None:
    synced = resolve_plate_shot(runner)
    frame = nuke_frame - synced.offset
    if frame not in synced.frames:
        raise InputError(f"frame {nuke_frame} is outside the node's range; go to a frame on which the shapes fit")
    source = runner.call_host(roto_input.node.input, roto_input.input_index)
    try:
        wires = roto_transfer.import_wires(runner, source, synced.shot, synced.offset)
    except shapes.UnsupportedRotoError as reason:
        raise InputError(f"the shapes cannot be tracked: {reason}") from None
    if not wires:
        raise InputError("there is nothing to track; connect a Roto with shapes")
    tracker = _CurveTracker(runner, synced, frame, direction)
    tracked_wires = [tracker.track_wire(wire) for wire in wires]
    roto = roto_transfer.paste_wires(runner, synced.shot, tracked_wires, synced.offset)
    runner.notes.append(runner.call_host(_replace_input, roto_input, roto))


class _CurveTracker:
    """Tracks curves from their poses on `frame`. Frames that are not tracked keep their poses."""

    def __init__(self, runner: TaskRunner, synced: SyncResult, frame: int, direction: str) -> None:
        self._runner = runner
        self._synced = synced
        self._frame = frame
        self._direction = direction

    def track_wire(self, wire: Wire) -> Wire:
        source = wire.source
        if isinstance(source, (Spline, Shape)):
            return replace(wire, source=self._track_curve(wire, source))
        assert isinstance(source, Paint)
        elements = [
            replace(element, mark=self._track_curve(replace(wire, lifetime=element.lifetime), element.mark))
            for element in source.elements
        ]
        return replace(wire, source=Paint(tuple(elements)))

    def _track_curve(self, wire: Wire, curve: Any) -> Any:
        """Return `curve`, which is part of `wire`, with a key on every frame."""
        if isinstance(curve, Stroke) or self._frame not in wire.lifetime:
            return curve
        start = replace(curve, keys=(_sample_key(curve, self._frame),))
        tracked = self._run_tracker(Wire(_TRACKED_NAME, start, lifetime=wire.lifetime), wire.name)
        excluded_sign = {"forward": -1, "backward": 1, "both": None}[self._direction]
        requested = {
            frame
            for frame in self._synced.frames
            if frame in wire.lifetime and (excluded_sign is None or (frame - self._frame) * excluded_sign < 0)
        }
        found = requested & {key.frame for key in tracked.tracked}
        _report_lost_frames(self._runner, wire, sorted(requested - found - {self._frame}), self._synced.offset)
        # Keep the keys outside the node's range too, so that the range can be extended later.
        keys = [key for key in curve.keys if key.frame not in self._synced.frames]
        for frame in self._synced.frames:
            key = _sample_key(tracked if frame in found else curve, frame)
            keys.append(replace(key, opacity=pose(curve, frame).opacity))
        return replace(curve, keys=tuple(keys))

    def _run_tracker(self, wire: Wire, label: str) -> Any:
        shot = self._synced.shot
        kind_option = "--shape" if isinstance(wire.source, Shape) else "--wire"
        options = [f"{kind_option}={wire.name}", f"--frame={self._frame}", f"--direction={self._direction}"]
        with tempfile.TemporaryDirectory() as temp_directory:
            path = Path(temp_directory, "track.unwire")
            save(Shot(shot.plate, shot.frames, shot.colourspace, shot.layer, None, shot.settings, (wire,)), path)
            note_count = len(self._runner.notes)
            try:
                self._runner.run_command(f"Tracking {label}", "track", path, *options)
            except EngineError as error:
                # The command exits 1 where it loses the curve, after saving the frames so far. A crash saves no loss.
                saved_curve: Any = load(path).wire(wire.name).source
                if error.status.reply.get("code") != _LOST_EXIT_CODE or not saved_curve.lost:
                    raise
            # The command's notes name the temporary wire, and the files' frame numbers.
            del self._runner.notes[note_count:]
            return load(path).wire(wire.name).source


def _sample_key(curve: Spline | Shape, frame: int) -> Key:
    state = pose(curve, frame)
    outline, edge = (tuple(vertex.to_point() for vertex in vertices) for vertices in (state.outline, state.edge))
    return Key(frame, outline, state.opacity, edge=edge)


def _report_lost_frames(runner: TaskRunner, wire: Wire, frames: list[int], offset: int) -> None:
    if frames:
        ranges = ", ".join(map(str, runs(frame + offset for frame in frames)))
        runner.notes.append(f'"{wire.name}" is not tracked on frames {ranges}: move it there, and track again.')


def _insert_above_wires(node: nuke.Group, roto: nuke.Node) -> str:
    roto.setName("Unwire_proposals1")
    background = node.input(host.WIRES)
    if background is not None and not host.has_alpha(background):
        with node.parent():
            nodes: Any = nuke.nodes
            background = nodes.Copy(inputs=[background, background], from0="rgba.red", to0="rgba.alpha")
            background.setXYpos(roto.xpos(), roto.ypos() - 60)
    roto.setInput(0, background)
    node.setInput(host.WIRES, roto)
    return roto.name()


def _replace_input(roto_input: _RotoInput, roto: nuke.Node) -> str:
    node, index = roto_input
    previous = node.input(index)
    roto.setName("Unwire_tracked1")
    roto.setXYpos(node.xpos() - 150, node.ypos() - 60 - 40 * index)
    node.setInput(index, roto)
    replaced = f", in place of {previous.name()}, which is unchanged" if previous else ""
    return f"{roto.name()} has the tracked shapes{replaced}."
