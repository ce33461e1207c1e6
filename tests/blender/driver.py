"""Runs inside Blender, and executes the code that the tests send. Its functions perform user actions."""

import ast
import json
import os
import runpy
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import bpy

TIMEOUT_SECONDS = 300
# The repository is not on Blender's import path.
wait_until = runpy.run_path(str(Path(__file__).parents[1] / "polling.py"))["wait_until"]


def enable_add_on():
    global jobs, panels, scene_graph, shot_builder, watcher
    bpy.ops.preferences.addon_enable(module="unwire_blender")
    from unwire_blender import jobs, panels, scene_graph, shot_builder, watcher


def reset_blender():
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    preferences = bpy.context.preferences.addons["unwire_blender"].preferences
    preferences.python = ""
    preferences.device = "cpu"


def get_tree():
    return bpy.data.node_groups["Unwire"]


def get_repair():
    return get_tree().unwire


def set_scene(first, last, size=(128, 64)):
    scene = bpy.context.scene
    scene.frame_start = first
    scene.frame_end = last
    scene.frame_current = first
    (scene.render.resolution_x, scene.render.resolution_y) = size
    scene.render.resolution_percentage = 100


def run_operator(operator, **fields):
    """Run `operator`, and return the error that it reports, or None."""
    try:
        getattr(bpy.ops.unwire, operator)(**{"group": "Unwire", **fields})
    except RuntimeError as error:
        return str(error).removeprefix("Error: ").strip()
    return None


def assert_succeeds(operator, **fields):
    error = run_operator(operator, **fields)
    assert error is None, error


def add_node(plate=None, matte=None, save=None):
    if save:
        bpy.ops.wm.save_as_mainfile(filepath=save)
    bpy.ops.unwire.add()
    if plate:
        assert_succeeds("open_image", role="plate", filepath=plate)
    if matte:
        get_repair().wires_from = "SEQUENCE"
        assert_succeeds("open_image", role="wires", filepath=matte)


def make_box_mask(left, top, right, bottom, size=(128, 64), name="Mask"):
    """Create a rectangular mask. Coordinates are pixels from the top left."""
    mask = bpy.data.masks.new(name)
    spline = mask.layers.new(name="Layer").splines.new()
    spline.points.add(3)
    spline.use_cyclic = True
    for point, (x, y) in zip(spline.points, [(left, top), (right, top), (right, bottom), (left, bottom)], strict=True):
        point.handle_type = "FREE"
        position = (x - size[0] / 2) / max(size) + 0.5, (size[1] / 2 - y) / max(size) + 0.5
        point.co = point.handle_left = point.handle_right = position
    return mask


def keyframe_mask(mask, x_offsets, width=128):
    """Keyframe the shape on each frame of `x_offsets`, shifted right by that many pixels."""
    window = bpy.context.window_manager.windows[0]
    area = window.screen.areas[0]
    area.type = "IMAGE_EDITOR"
    area.spaces.active.mode = "MASK"
    area.spaces.active.mask = mask
    positions = {point: point.co.copy() for point in mask.layers[0].splines[0].points}
    with bpy.context.temp_override(window=window, area=area, region=area.regions[-1]):
        bpy.ops.mask.select_all(action="SELECT")
        for frame, x_offset in x_offsets.items():
            bpy.context.scene.frame_set(frame)
            for point, (x, y) in positions.items():
                point.co = point.handle_left = point.handle_right = x + x_offset / width, y
            bpy.ops.mask.shape_key_insert()
    return mask


def parent_to_track(mask, footage, y_offsets, height=64):
    """Parent the shape to a motion track that moves down by `y_offsets` pixels, by frame."""
    clip = bpy.data.movieclips.load(footage)
    track = clip.tracking.tracks.new(name="Track", frame=min(y_offsets))
    for frame, y_offset in y_offsets.items():
        track.markers.insert_frame(frame, co=(0.5, 0.5 - y_offset / height))
    # The shape's current position is relative to the frame on which it is parented.
    bpy.context.scene.frame_set(min(y_offsets))
    for point in mask.layers[0].splines[0].points:
        point.parent.id = clip
        point.parent.parent = "Camera"
        point.parent.sub_parent = track.name
    return mask


def render_scene(directory):
    """Render the scene to float EXRs, and return their paths."""
    scene = bpy.context.scene
    image_settings = scene.render.image_settings
    image_settings.file_format = "OPEN_EXR"
    image_settings.color_mode = "RGB"
    image_settings.color_depth = "32"
    scene.render.filepath = f"{directory}/"
    scene.render.compositor_device = "CPU"
    bpy.ops.render.render(animation=True)
    return [scene.render.frame_path(frame=frame) for frame in range(scene.frame_start, scene.frame_end + 1)]


def run_jobs_until(condition):
    """Advance the jobs in place of Blender's timer, which needs a window, until `condition` is true."""
    wait_until(condition, TIMEOUT_SECONDS, jobs.advance_jobs)


def poll_until_idle():
    for _ in range(3):
        watcher.poll_group(get_tree())
        run_jobs_until(lambda: not jobs.get_state(get_tree()).job)


class FakeLayout:
    """Accepts only the calls, keywords, icons, properties and operators that Blender's UILayout accepts."""

    def __init__(self, shown):
        vars(self)["shown"] = shown

    def __setattr__(self, name, value):
        assert not bpy.types.UILayout.bl_rna.properties[name].is_readonly

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def call(*args, **keywords):
            assert all(keyword in parameters for keyword in keywords), (name, keywords)
            assert "icon" not in keywords or keywords["icon"] in parameters["icon"].enum_items
            if name == "prop":
                self.shown.append(args[0].bl_rna.properties[args[1]].identifier)
            elif name == "template_list":
                kind, _, owner, items, *chosen = args
                for item in getattr(owner, items):
                    getattr(bpy.types, kind).draw_item(None, None, self, owner, item, 0, *chosen)
            elif name == "operator":
                self.shown.append(args[0])
                return bpy.context.window_manager.operator_properties_last(args[0])
            elif "text" in keywords:
                self.shown.append(keywords["text"])
            return self

        return call


def draw_sidebar():
    """Return the properties, operators and labels that the sidebar draws."""
    space = SimpleNamespace(tree_type="CompositorNodeTree", edit_tree=scene_graph.ensure_compositor(bpy.context.scene))
    context = SimpleNamespace(space_data=space, region=SimpleNamespace(width=9000), preferences=bpy.context.preferences)
    layout = FakeLayout([])
    for panel in panels.CLASSES:
        if issubclass(panel, bpy.types.Panel) and panel.poll(context):
            draw_section = lambda *args, panel=panel: panel.draw_section(None, *args)  # noqa: E731
            panel.draw(SimpleNamespace(layout=layout, draw_section=draw_section), context)
    return layout.shown


for request in sys.stdin:
    code, variables = json.loads(request)
    globals().update(variables)
    value = None
    try:
        module = ast.parse(code)
        last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, "<test>", "exec"))
        value = last and eval(compile(ast.Expression(last.value), "<test>", "eval"))
    except Exception:
        traceback.print_exc()
    print("\nreply:", json.dumps(value, default=str), flush=True)
# The Blender 4.5 module can hang during normal interpreter shutdown.
os._exit(0)
