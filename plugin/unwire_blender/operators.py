"""The operators. From the sidebar they return immediately. From a script they block, unless `wait=False`."""

# bpy has no types, and declares properties as annotations.
# mypy: disable-error-code="misc, valid-type"

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from unwire.errors import InputError, UnwireError
from unwire_blender import actions, group, images, jobs, scene_graph
from unwire_blender.properties import is_repair

_TRANSIENT: dict[str, Any] = {"options": {"HIDDEN", "SKIP_SAVE"}}


def is_compositor(context: Any) -> bool:
    return getattr(context.space_data, "tree_type", "") == "CompositorNodeTree"


def get_active_group(context: Any) -> Any:
    """Return the node group of the active Unwire node, or the Unwire group that is open in the editor."""
    graph = context.space_data.edit_tree if is_compositor(context) else None
    tree = graph if is_repair(graph) else getattr(graph and graph.nodes.active, "node_tree", None)
    return tree if is_repair(tree) else None


class _GroupOperator:
    """Base for operators on one node group. `apply_to_tree` may raise UnwireError."""

    report: Any
    group: StringProperty(description="The node group. Defaults to the active node's", **_TRANSIENT)

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        raise NotImplementedError

    def execute(self, context: Any) -> set[str]:
        tree = bpy.data.node_groups.get((self.group, None)) if self.group else get_active_group(context)
        try:
            if not (is_repair(tree) and tree.is_editable):
                raise InputError("this is not an Unwire node of this file", self.group)
            self.apply_to_tree(context, tree)
        except UnwireError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class _JobOperator(_GroupOperator):
    wait: BoolProperty(description="Block until the job finishes", default=True, **_TRANSIENT)

    def get_action(self) -> Any:
        raise NotImplementedError

    def invoke(self, context: Any, event: Any) -> set[str]:
        self.wait = False
        return self.execute(context)

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        state = jobs.get_state(tree)
        if state.job and not state.job.automatic:
            raise UnwireError("this node is busy; wait, or cancel it")
        jobs.start_job(tree, self.get_action())
        if self.wait:
            jobs.wait_for_job(tree)
            for note in state.notes:
                self.report({"WARNING"}, note)
        if state.error:
            raise UnwireError(state.error)


class Add(bpy.types.Operator):
    """Add a node that removes wires. It takes the plate of the active Image node, and its links"""

    bl_idname = "unwire.add"
    bl_label = "Add Unwire Node"
    bl_options: ClassVar = {"REGISTER", "UNDO"}

    def execute(self, context: Any) -> set[str]:
        graph = context.space_data.edit_tree if is_compositor(context) else None
        if is_repair(graph):
            self.report({"ERROR"}, "leave the Unwire group first")
            return {"CANCELLED"}
        scene_graph.add_unwire_node(graph or scene_graph.ensure_compositor(context.scene))
        return {"FINISHED"}


class PlayAll(_GroupOperator, bpy.types.Operator):
    """Set the plate to play every file of its sequence"""

    bl_idname = "unwire.play_all"
    bl_label = "Play Whole Plate"
    bl_options: ClassVar = {"UNDO"}

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        if group.get_plate_node(tree).image is None:
            raise InputError("choose a plate")
        images.play_all_frames(group.get_plate_node(tree), context.scene)


class Render(_JobOperator, bpy.types.Operator):
    """Repair the frames that are not up to date"""

    bl_idname = "unwire.render"
    bl_label = "Render"

    overwrite: BoolProperty(description="Replace files that Unwire did not write, or that were edited", **_TRANSIENT)

    def invoke(self, context: Any, event: Any) -> set[str]:
        if not self.overwrite:
            return _JobOperator.invoke(self, context, event)
        self.wait = False
        question = "Replace files that Unwire did not write, or that were edited? There is no undo."
        return context.window_manager.invoke_confirm(self, event, message=question, confirm_text="Replace")

    def get_action(self) -> Any:
        return partial(actions.render_frames, overwrite=self.overwrite)


class Refresh(_JobOperator, bpy.types.Operator):
    """Render the masks again, and check which frames are up to date"""

    bl_idname = "unwire.refresh"
    bl_label = "Refresh"

    def get_action(self) -> Any:
        return actions.refresh_frames


class Check(_JobOperator, bpy.types.Operator):
    """Tech-check the rendered frames against the plate"""

    bl_idname = "unwire.qc"
    bl_label = "Run QC"

    def get_action(self) -> Any:
        return actions.run_qc


class View(_JobOperator, bpy.types.Operator):
    """Open the shot in Unwire's viewer, to inspect it or to draw and track wires"""

    bl_idname = "unwire.view"
    bl_label = "Open Viewer"

    def get_action(self) -> Any:
        return actions.open_viewer


class Cancel(_GroupOperator, bpy.types.Operator):
    """Stop. Finished frames are kept"""

    bl_idname = "unwire.cancel"
    bl_label = "Cancel"

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        jobs.cancel_job(tree)


class UseEdited(_GroupOperator, bpy.types.Operator):
    """Take the wires and settings from the shot file that was saved in the viewer"""

    bl_idname = "unwire.use_edited"
    bl_label = "Use the Viewer's Edits"
    bl_options: ClassVar = {"UNDO"}

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        if not (shot_path := jobs.get_state(tree).edited_shot_path):
            raise InputError("nothing has been saved in the viewer")
        actions.use_shot_file(tree, Path(shot_path))


class OpenReport(_GroupOperator, bpy.types.Operator):
    """Open the QC report in the browser"""

    bl_idname = "unwire.open_report"
    bl_label = "Open Report"

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        # The path comes from the .blend, so open only an HTML file.
        report_path = images.resolve_path(tree.unwire.record.page)
        if report_path.suffix != ".html" or not report_path.is_file():
            raise InputError("the report is missing; run QC again", report_path)
        bpy.ops.wm.url_open(url=report_path.as_uri())


class OpenImage(_GroupOperator, bpy.types.Operator):
    """Choose a file. Any frame selects its whole sequence"""

    bl_idname = "unwire.open_image"
    bl_label = "Open Image"
    bl_options: ClassVar = {"UNDO"}

    role: EnumProperty(items=[(name, name, "") for name in ("plate", "wires", "holdout", "clean_plate")], **_TRANSIENT)
    filepath: StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"})
    filter_image: BoolProperty(default=True, **_TRANSIENT)
    filter_folder: BoolProperty(default=True, **_TRANSIENT)

    def invoke(self, context: Any, event: Any) -> set[str]:
        # The file browser has no active node.
        self.group = self.group or get_active_group(context).name
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def apply_to_tree(self, context: Any, tree: Any) -> None:
        image = images.load_image(images.resolve_path(self.filepath))
        if self.role == "plate":
            group.get_plate_node(tree).image = image
            images.play_all_frames(group.get_plate_node(tree), context.scene)
        elif self.role == "clean_plate":
            tree.unwire.clean_plate = image
        else:
            getattr(tree.unwire, self.role).image = image


CLASSES = (Add, PlayAll, Render, Refresh, Check, View, Cancel, UseEdited, OpenReport, OpenImage)
