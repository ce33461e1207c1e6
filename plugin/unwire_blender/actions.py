"""The operators' actions, as generators of steps for `jobs`."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import bpy

from unwire.client import CommandTask, ServiceTask, ViewerTask
from unwire.errors import InputError
from unwire.shot import SUFFIX, Shot, runs, save
from unwire.shot.result_names import get_result_name
from unwire_blender import baking, group, images, jobs, masks, shot_builder
from unwire_blender.images import FileSequence
from unwire_blender.jobs import Steps, TreeGetter
from unwire_blender.preferences import get_engine
from unwire_blender.properties import MASK, SEQUENCE, SHOT, list_repair_groups
from unwire_blender.shot_builder import ShotPlan


def render_frames(get_tree: TreeGetter, overwrite: bool) -> Steps:
    plan = yield from _prepare_plan(get_tree)
    others = (other for other in list_repair_groups() if other != get_tree())
    if conflict := next((other for other in others if _get_active_output(other) == plan.output), None):
        raise InputError(f'the node "{conflict.name}" renders here too; choose another folder', plan.directory)
    frames = _get_render_frames(get_tree(), plan)
    fields = {"first": frames[0], "last": frames[-1], "overwrite": overwrite}
    yield "Rendering", ServiceTask(get_engine(), "render", plan.shot, **fields)
    yield from update_frame_states(get_tree)


def refresh_frames(get_tree: TreeGetter) -> Steps:
    yield from _prepare_plan(get_tree)
    yield from update_frame_states(get_tree)


def update_frame_states(get_tree: TreeGetter) -> Steps:
    """Query the engine for the up-to-date frames, and rebuild the group to show only those."""
    yield from _resolve_files(get_tree)
    plan = shot_builder.build_plan(get_tree())
    signature = plan.get_signature()
    status = yield "Checking the frames", ServiceTask(get_engine(), "survey", plan.shot)
    states: dict[int, str] = dict(status.reply["states"])
    valid = sorted(frame for frame, state in states.items() if state == "rendered" and frame in plan.timing.file_frames)
    result = None
    if valid and plan.shot_file:
        status = yield "Checking the frames", ServiceTask(get_engine(), "describe", Shot(plan.output))
        result = FileSequence.from_engine_pattern(status.reply["pattern"], valid[0]).get_path(valid[0])
    elif valid and plan.plate:
        result = plan.directory / get_result_name(plan.plate.get_path(valid[0]).name)
    tree = get_tree()
    if shot_builder.build_plan(tree).get_signature() != signature:
        return  # The group stays invalid, and the watcher retries.
    baked = [
        (getattr(tree.unwire, role).mask, sequence.get_path(valid[0])) for role, sequence in plan.masks.items() if valid
    ]
    group.rebuild_nodes(tree, result, valid, baked)
    scene_frames = set(_get_scene_frames(plan))
    lines = {
        "Rendered": set(valid),
        "Out of date": scene_frames & states.keys() - set(valid),
        "Not rendered": scene_frames - {*states},
    }
    record = tree.unwire.record
    record.summary = "\n".join(f"{name}: {_format_frames(frames, plan)}" for name, frames in lines.items() if frames)
    record.signature = signature
    record.complete = scene_frames <= set(valid)
    group.set_valid(tree, True)


def run_qc(get_tree: TreeGetter) -> Steps:
    plan = yield from _prepare_plan(get_tree)
    file = _export_shot_file(get_tree(), plan)
    frames = _get_render_frames(get_tree(), plan)
    signature = plan.get_signature()
    options = ["--frames", f"{frames[0]}-{frames[-1]}", "--device", get_engine().device]
    yield "Checking", CommandTask(get_engine(), "qc", str(file), str(plan.output), *options)
    status = yield "Checking", ServiceTask(get_engine(), "findings", plan.shot, file=str(file))
    record = get_tree().unwire.record
    response = status.reply
    record.tally = response["tally"]
    record.page = images.to_blend_relative(Path(response["page"]))
    record.checked = signature
    record.findings.clear()
    for entry in response["findings"]:
        finding = record.findings.add()
        finding.name = entry["title"]
        finding.frame = entry["frame"] - plan.timing.frame_shift
        finding.state = entry["state"]
        finding.detail = " ".join(filter(None, (entry["reason"], entry["note"])))


def open_viewer(get_tree: TreeGetter) -> Steps:
    repair = get_tree().unwire
    if (repair.wires_from == MASK and not repair.wires.mask) or (
        repair.wires_from == SEQUENCE and not repair.wires.image
    ):
        # No wires exist yet, so switch to a shot file that will store them.
        yield from _resolve_files(get_tree, need_wires=False)
        tree = get_tree()
        use_shot_file(tree, _export_shot_file(tree, shot_builder.build_plan(tree, need_wires=False)))
    elif repair.wires_from != SHOT:
        yield from _prepare_plan(get_tree)
    tree = get_tree()
    jobs.get_state(tree).viewers.append(
        ViewerTask(get_engine(), _export_shot_file(tree, shot_builder.build_plan(tree)))
    )


def use_shot_file(tree: Any, file: Path) -> None:
    repair = tree.unwire
    repair.wires_from = SHOT
    repair.shot_file = images.to_blend_relative(file)
    repair.record.exported = ""


def find_edited_shot(tree: Any, plan: ShotPlan) -> Path | None:
    """Return the shot file exported for the viewer if it has since been modified, else None."""
    record = tree.unwire.record
    file = plan.directory / record.exported
    changed = (
        record.exported and not plan.shot_file and shot_builder.get_file_state(file) not in ("", record.exported_state)
    )
    return file if changed else None


def _prepare_plan(get_tree: TreeGetter) -> Steps:
    """Resolve the files, bake the masks, and return the ShotPlan."""
    yield from _resolve_files(get_tree)
    tree = get_tree()
    plan = shot_builder.build_plan(tree)
    repair = tree.unwire
    if not plan.shot_file:
        # Store the directory, so that renaming the node or the .blend does not orphan the frames.
        repair.folder = repair.folder or images.to_blend_relative(plan.directory)
    group.set_valid(tree, False)
    if plan.masks:
        yield from _bake_masks(get_tree, plan)
    return shot_builder.build_plan(get_tree())


def _bake_masks(get_tree: TreeGetter, plan: ShotPlan) -> Steps:
    for role in plan.masks:
        masks.validate_mask(getattr(get_tree().unwire, role).mask)
    # Frames outside these ranges may have no mask keys, so they must not be used as references.
    required_frames = [*_get_render_frames(get_tree(), plan), *_get_scene_frames(plan)]
    frames = range(min(required_frames), max(required_frames) + 1)
    # Blender's API does not report the size of a multilayer image.
    status = yield "Opening the plate", ServiceTask(get_engine(), "describe", plan.shot)
    tree = get_tree()
    # Blender shows pixels in storage order and the engine in display order, so the mask would be misplaced.
    if (orientation := status.reply["orientation"]) != 1:
        cause = f"a Blender mask needs an upright plate, not Exif orientation {orientation}; draw in the viewer instead"
        raise InputError(cause, plan.shot.plate)
    size = tuple(status.reply["data"][2:])
    repair = tree.unwire
    plan = shot_builder.build_plan(tree)
    targets = [(getattr(repair, role).mask, sequence) for role, sequence in plan.masks.items()]
    repair.record.baked_first, repair.record.baked_last = frames[0], frames[-1]
    aspect = group.get_pixel_aspect(group.get_plate_node(tree).image)
    with tempfile.TemporaryDirectory(prefix="unwire-", ignore_cleanup_errors=True) as temp_directory:
        task = baking.start_bake(targets, frames, plan.timing.frame_shift, size, aspect, Path(temp_directory))
        yield "Drawing the mask", task


def _resolve_files(get_tree: TreeGetter, need_wires: bool = True) -> Steps:
    """Have the engine parse the file names of the clean plate or the shot file, and store the results."""
    plan = shot_builder.build_plan(get_tree(), need_wires)
    if plan.shot_file:
        status = yield "Opening the shot", ServiceTask(get_engine(), "describe", plan.shot)
        _sync_plate(get_tree(), plan, status.reply)
    elif (
        plan.shot.clean_plates and (file := plan.shot.clean_plates[0].file).name != get_tree().unwire.record.clean_name
    ):
        status = yield "Opening the clean plate", ServiceTask(get_engine(), "examine", plan.shot, path=str(file))
        record = get_tree().unwire.record
        frame = status.reply["frame"]
        record.clean_name = file.name
        record.clean_frame = "" if frame is None else str(frame)


def _sync_plate(tree: Any, plan: ShotPlan, description: dict[str, Any]) -> None:
    """Load the shot file's plate into the node, or verify that the node already shows it."""
    node = group.get_plate_node(tree)
    frame = description["frames"][-1]
    file = FileSequence.from_engine_pattern(description["pattern"], frame).get_path(frame)
    combined = (name for name in description["layers"] if name.endswith(".Combined"))
    layer = plan.shot.layer or next(combined, None)
    if node.image is None:
        node.image = images.load_image(file)
        images.play_all_frames(node, bpy.context.scene)
        images.set_colourspace(node.image, plan.shot.colourspace)
        if node.has_layers and layer and layer.endswith(".Combined"):
            node.layer = layer.removesuffix(".Combined")
    elif plan.plate and plan.plate.get_path(frame).resolve() != file.resolve():
        raise InputError(
            f"this is for the plate {description['pattern']}; clear the node's plate to use it", plan.shot_file
        )
    if len(description["layers"]) > 1 and group.get_layer_name(node) != (None if layer in ("rgb", "rgba") else layer):
        raise InputError(f"this repairs the layer {layer or 'rgb'}, but the node shows another", plan.shot_file)


def _get_render_frames(tree: Any, plan: ShotPlan) -> list[int]:
    """Return the plate frames to render. Raise InputError if there are none."""
    repair = tree.unwire
    scene = bpy.context.scene
    first, last = (repair.first, repair.last) if repair.custom_range else (scene.frame_start, scene.frame_end)
    if not (frames := plan.get_frames(first, last)):
        raise InputError(
            f"the plate has no frame between the scene's {first} and {last}; check the range and its timing"
        )
    return frames


def _get_scene_frames(plan: ShotPlan) -> list[int]:
    return plan.get_frames(bpy.context.scene.frame_start, bpy.context.scene.frame_end)


def _format_frames(frames: set[int], plan: ShotPlan) -> str:
    """Format plate `frames` as ranges of scene frames."""
    return ", ".join(map(str, runs(frame - plan.timing.frame_shift for frame in frames)))


def _get_active_output(tree: Any) -> Path | None:
    """Return the output pattern of `tree`, or None if it is unused or uses a shot file, which nodes may share."""
    try:
        return shot_builder.build_plan(tree).output if tree.users and tree.unwire.wires_from != SHOT else None
    except InputError:
        return None


def _export_shot_file(tree: Any, plan: ShotPlan) -> Path:
    """Return the user's shot file, or else export the node's settings. Never overwrite a modified export."""
    if plan.shot_file:
        return plan.shot_file
    record = tree.unwire.record
    names = (f"shot{count if count > 1 else ''}{SUFFIX}" for count in itertools.count(1))
    file = plan.directory / record.exported
    if not record.exported or shot_builder.get_file_state(file) != record.exported_state:
        file = next(plan.directory / name for name in names if not (plan.directory / name).exists())
    save(plan.shot, file)
    record.exported = file.name
    record.exported_state = shot_builder.get_file_state(file)
    return file
