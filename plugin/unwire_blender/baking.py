"""Renders masks to matte sequences in a child Blender process, so that the user's Blender stays responsive."""

import json
import os
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

import bpy

from unwire.client.tasks import ProcessTask
from unwire.command_events import ENABLE_VARIABLE, emit_event, report_error
from unwire.errors import MachineError
from unwire.files import replace_atomically
from unwire_blender import scene_graph
from unwire_blender.images import FileSequence
from unwire_blender.masks import add_mask_nodes

_PACKAGE_DIRECTORY = Path(__file__).parent
_CHILD_SCRIPT = "import sys; sys.path += sys.argv[-3:-1]; import unwire_blender.baking as b; b.main(sys.argv[-1])"


def start_bake(
    masks: list[tuple[Any, FileSequence]],
    frames: range,
    shift: int,
    size: tuple[int, int],
    aspect: float,
    temp_directory: Path,
) -> ProcessTask:
    """Start the child process. `frames` are plate frames: scene frames plus `shift`. Raise MachineError on failure."""
    # Write copies, because a linked mask would be written as a reference to its library.
    copies = [mask.copy() for mask, _ in masks]
    names = [copy.name for copy in copies]
    try:
        bpy.data.libraries.write(str(temp_directory / "masks.blend"), set(copies), path_remap="ABSOLUTE")
    finally:
        for copy in copies:
            bpy.data.masks.remove(copy)
    request = {
        "masks": [(name, str(sequence.get_path(0))) for name, (_, sequence) in zip(names, masks, strict=True)],
        "frames": (frames.start, frames.stop),
        "shift": shift,
        "size": size,
        "aspect": aspect,
    }
    (temp_directory / "request.json").write_text(json.dumps(request))
    if bpy.app.binary_path:
        command = [bpy.app.binary_path, "-b", "--factory-startup", "--python-exit-code", "3"]
        command += ["--python-expr", _CHILD_SCRIPT]
    else:  # Blender is running as the `bpy` module.
        command = [sys.executable, "-P", "-c", _CHILD_SCRIPT]
    command += ["--", str(_PACKAGE_DIRECTORY.parent), str(_PACKAGE_DIRECTORY / "lib"), str(temp_directory)]
    pipe = subprocess.PIPE
    # The child exits without cleaning up, so direct its temporary files to `temp_directory`.
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temp_directory)) | {ENABLE_VARIABLE: "1"}
    try:
        return ProcessTask(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment))
    except OSError as error:
        raise MachineError(f"cannot start a second Blender to render the mask: {error.strerror}", command[0]) from error


def main(directory: str) -> None:
    """The child's entry point. It emits progress events, and stops when stdin closes."""
    try:
        exit_code = _render_masks(Path(directory))
    except MachineError as error:
        report_error(error)
        exit_code = error.exit_code
    except Exception:
        traceback.print_exc()
        exit_code = 1
    sys.stderr.flush()
    # After a render, the Blender 4.5 module can hang during normal interpreter shutdown.
    os._exit(exit_code)


def _render_masks(temp_directory: Path) -> int:
    """Render every requested mask and frame, and return the exit code."""
    stop_event = threading.Event()

    def wait_for_eof() -> None:
        os.read(0, 1)
        stop_event.set()

    request = json.loads((temp_directory / "request.json").read_text())
    bpy.ops.wm.read_factory_settings(use_empty=True)
    with bpy.data.libraries.load(str(temp_directory / "masks.blend")) as (_, loaded):
        loaded.masks = [name for name, _ in request["masks"]]
    scene = bpy.context.scene
    render_path = temp_directory / "render.exr"
    _configure_scene(scene, request["size"])
    tree = scene_graph.ensure_compositor(scene)
    output = scene_graph.find_output_node(tree).inputs[0]
    sockets = [add_mask_nodes(tree, mask, request["size"], request["aspect"]) for mask in loaded.masks]
    threading.Thread(target=wait_for_eof, daemon=True).start()
    frames = range(*request["frames"])
    for count, frame in enumerate(frames, 1):
        scene.frame_set(frame - request["shift"])
        for socket, (_, name) in zip(sockets, request["masks"], strict=True):
            if stop_event.is_set():
                return 130
            tree.links.new(socket, output)
            bpy.ops.render.render()
            bpy.data.images["Render Result"].save_render(str(render_path))
            _copy_if_changed(render_path, FileSequence.from_path(Path(name)).get_path(frame))
        emit_event("progress", frame=frame, done=count, total=len(frames))
    return 0


def _configure_scene(scene: Any, size: tuple[int, int]) -> None:
    render = scene.render
    (render.resolution_x, render.resolution_y) = size
    render.resolution_percentage = 100
    render.compositor_device = "CPU"
    # A date stamp in the header would make every file differ between runs.
    for prop in render.bl_rna.properties:
        if prop.identifier.startswith("use_stamp"):
            setattr(render, prop.identifier, False)
    image_settings = render.image_settings
    image_settings.file_format = "OPEN_EXR"
    image_settings.color_mode = "RGB"
    image_settings.color_depth = "16"
    image_settings.exr_codec = "ZIP"


def _copy_if_changed(render_path: Path, path: Path) -> None:
    if not path.exists() or path.read_bytes() != render_path.read_bytes():
        with replace_atomically(path) as partial:
            partial.write_bytes(render_path.read_bytes())
