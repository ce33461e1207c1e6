"""The button actions of an Unwire node. Each takes the node, and is public: saved Nuke scripts call it by name."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Callable

import nuke

from unwire.client import ServiceTask, ViewerTask
from unwire.client.tasks import FAILED
from unwire.errors import ErrorCode, InputError, UnwireError
from unwire.shot import MatteSequence, Shot, Wire, load, runs
from unwire_nuke import host, knobs, pane, records, roto_transfer, staleness
from unwire_nuke.input_snapshot import InputSnapshot
from unwire_nuke.merging import detach_shapes
from unwire_nuke.shapes import UnsupportedRotoError
from unwire_nuke.syncing import SyncResult, get_matte_pattern, sync_shot
from unwire_nuke.task_runner import Cancelled, EngineError, TaskRunner, button_action

_VIEWER_STARTUP_SECONDS = 3


@button_action("Render")
def render(runner: TaskRunner) -> None:
    """Render the frames that are not up to date."""
    synced = sync_and_require_wires(runner)

    def record_progress(frame: int) -> None:
        # Frames finish in order, and skipped frames are already up to date.
        runner.call_host(records.mark_frames_valid, runner.unwire_node, "repair", range(synced.frames[0], frame + 1))

    def render_frames(overwrite: bool) -> None:
        frame_range = {"first": synced.frames[0], "last": synced.frames[-1]}
        task = ServiceTask(runner.engine, "render", synced.shot, overwrite=overwrite, **frame_range)
        runner.wait_for_task("Rendering", task, record_progress)

    runner.call_host(records.close_files, runner.unwire_node)
    _render_with_overwrite_prompt(runner, render_frames)
    record_rendered_frames(runner, synced.file, list(synced.frames))


@button_action("Check Frames")
def check(runner: TaskRunner) -> None:
    """Record frames that were rendered elsewhere: on the farm, in the panel or on the command line."""
    synced = sync_and_require_wires(runner)
    record_rendered_frames(runner, synced.file, _get_rendered_frames(runner, synced.shot))


@button_action("Submit")
def submit(runner: TaskRunner) -> None:
    """Create a farm job for the node's shot."""
    synced = sync_and_require_wires(runner)
    farm, chunk_size = runner.call_host(lambda: (runner.node["farm"].value(), int(runner.node["chunk"].value())))
    # The default directory repeats the shot's long name, and Windows limits a path to 260 characters.
    options = [f"--output={synced.file.parent / 'farm'}"]
    options += [] if farm == "default" else [f"--farm={farm}"]
    options += [f"--chunk={chunk_size}"] if chunk_size > 0 else []
    runner.notes.append(runner.run_command("Submitting", "submit", synced.file, *options)["summary"])
    runner.notes.append("When the frames are in the node's folder, press Check Frames.")


@button_action("Open Panel")
def open_panel(runner: TaskRunner) -> None:
    """Show the node's shot in the docked panel, or in a separate window if Nuke cannot dock it."""
    synced = sync_shot(runner)
    if nuke.GUI and nuke.NUKE_VERSION_MAJOR >= pane.MIN_NUKE_VERSION:
        runner.call_host(pane.show_pane, runner.node)
        return
    viewer = ViewerTask(runner.engine, synced.file)
    if viewer.wait(_VIEWER_STARTUP_SECONDS) and viewer.status.state == FAILED:
        raise EngineError(viewer.status)


@button_action("Update")
def update(runner: TaskRunner) -> None:
    """Update the shot file from the node, without rendering."""
    sync_shot(runner)


@button_action("Send to Roto")
def send_to_roto(runner: TaskRunner) -> None:
    """Paste the shot's drawn wires as a Roto node."""
    shot_path, offset = runner.call_host(
        lambda: (knobs.get_shot_path(runner.unwire_node), int(runner.unwire_node["offset"].value()))
    )
    shot = load(shot_path) if shot_path else None
    wires = tuple(wire for wire in shot.wires if not isinstance(wire.source, MatteSequence)) if shot else ()
    if not (shot_path and shot and wires):
        raise InputError("there are no drawn wires to send; press Open Panel and draw some")
    snapshot_path = shot_path.with_name(knobs.SNAPSHOT_FILENAME)
    snapshot = InputSnapshot.load(snapshot_path)
    # UnwireAttach nodes will attach their shapes to the Roto's splines.
    wires = tuple(detach_shapes(wire, snapshot.attachments) for wire in wires)
    roto = roto_transfer.paste_wires(runner, shot, wires, offset)
    pasted: tuple[Wire, ...] = ()
    # An unsupported Roto will be pre-rendered, and then defines none of these wires.
    with contextlib.suppress(UnsupportedRotoError):
        pasted = roto_transfer.import_wires(runner, roto, shot, offset) or ()
    replace(snapshot, sent=wires, pasted=pasted).save(snapshot_path)
    runner.notes.append(runner.call_host(_connect_if_free, runner.unwire_node, roto))


def sync_and_require_wires(runner: TaskRunner) -> SyncResult:
    synced = sync_shot(runner)
    if not any(wire.enabled for wire in synced.shot.wires):
        raise InputError("no wire is marked; connect a Roto with shapes or a matte, or press Open Panel and draw one")
    return synced


def record_rendered_frames(runner: TaskRunner, shot_path: Path, frames: list[int]) -> None:
    """Record `frames` as the complete set of up-to-date frames, and write their missing mattes."""
    node = runner.unwire_node
    runner.call_host(records.mark_frames_valid, node, "repair", frames, exclusive=True)
    if not runner.call_host(staleness.matches_record, node):
        runner.notes.append("The inputs changed while the task was running, so the frames are out of date.")
        return
    missing_frames = sorted(set(frames) - set(runner.call_host(staleness.get_valid_frames, node)["matte"]))
    if missing_frames:
        frame_spec = ",".join(map(str, runs(missing_frames)))
        pattern = get_matte_pattern(shot_path)
        runner.run_command("Writing mattes", "matte", shot_path, "--grown", "-o", pattern, f"--frames={frame_spec}")
        runner.call_host(records.mark_frames_valid, node, "matte", missing_frames)


def record_farm_frames() -> None:
    """Record finished farm frames before a Write runs without a GUI, where Check Frames cannot be pressed."""
    for node in filter(staleness.is_unwire, staleness.iter_plugin_nodes()):
        try:
            shot_path = knobs.get_shot_path(node)
            if shot_path and node["watch"].value() and staleness.matches_record(node):
                shot = load(shot_path)
                disk_frames = set(map(int, staleness.get_signatures(node, "repair")))
                if any(frame in shot.frames for frame in disk_frames - set(staleness.get_valid_frames(node)["repair"])):
                    frames = _get_rendered_frames(TaskRunner(node), shot)
                    records.mark_frames_valid(node, "repair", frames, exclusive=True)
        except (UnwireError, OSError) as error:
            # The Write may not depend on this node. If it does, the node's Assert fails it.
            nuke.tprint(f"Unwire: {node.fullName()}: {error}")


def _get_rendered_frames(runner: TaskRunner, shot: Shot) -> list[int]:
    return [frame for frame, state in runner.call_service("Checking", "survey", shot)["states"] if state == "rendered"]


def _render_with_overwrite_prompt(runner: TaskRunner, render_frames: Callable[[bool], None]) -> None:
    try:
        render_frames(False)
    except EngineError as error:
        if error.status.error_code != ErrorCode.OUTPUT_EXISTS:
            raise
        message = f"{error.status.reply['path']} was not written by Unwire, or has been changed since"
        if not nuke.GUI:
            raise InputError(f"{message}; move it, or name another repair file") from None
        question = host.escape_markup(f"{message}.\nReplace it, and any others like it? This cannot be undone.")
        if not runner.call_host(nuke.ask, question):
            raise Cancelled from None
        render_frames(True)


def _connect_if_free(node: nuke.Group, roto: nuke.Node) -> str:
    """Connect `roto` if the wire input is free, and return a note for the user."""
    if node.input(host.WIRES) is None:
        node.setInput(host.WIRES, roto)
        return f"{roto.name()} now defines the wires."
    current_input = host.require_input(node, host.WIRES)
    return f"{roto.name()} contains all drawn wires. Connect it instead of {current_input.name()} to use it."
