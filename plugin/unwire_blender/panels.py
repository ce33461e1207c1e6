"""The compositor sidebar. Drawing reads no files and modifies no data."""

# bpy has no types.
# mypy: disable-error-code="misc"

import textwrap
from typing import Any

import bpy

from unwire.errors import InputError
from unwire.shot import DOBI
from unwire_blender import group, jobs
from unwire_blender.operators import get_active_group, is_compositor
from unwire_blender.properties import MASK, SEQUENCE, SHOT

_STATE_ICONS = {"block": "CANCEL", "warn": "ERROR", "accepted": "CHECKMARK"}
_CHARACTER_PIXELS = 6.2
_MARGIN_PIXELS = 75
_MAX_NOTES = 3


class _Sidebar:
    layout: Any
    bl_space_type = "NODE_EDITOR"
    bl_region_type = "UI"
    bl_category = "Unwire"


class Main(_Sidebar, bpy.types.Panel):
    bl_idname = "UNWIRE_PT_main"
    bl_label = "Unwire"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return is_compositor(context)

    def draw(self, context: Any) -> None:
        layout = self.layout
        tree = get_active_group(context)
        if tree is None:
            layout.operator("unwire.add", icon="ADD")
            _draw_message(layout, context, "Select the plate's Image node first, to take over its links.", "INFO")
            return
        state = jobs.get_state(tree)
        layout.enabled = tree.is_editable
        row = layout.row(align=True)
        row.scale_y = 1.4
        if (job := state.job) and job.task and not job.automatic:
            status = job.task.status
            row.progress(
                factor=status.fraction,
                text=job.label + f" {status.completed_count}/{status.total_count}" * bool(status.total_count),
            )
            row.operator("unwire.cancel", text="", icon="X")
        else:
            row.operator("unwire.render", icon="RENDER_ANIMATION")
            row.operator("unwire.refresh", text="", icon="FILE_REFRESH")
            layout.operator("unwire.view", icon="WINDOW")
            _draw_state(layout, context, tree)
        for note in state.notes[-_MAX_NOTES:]:
            _draw_message(layout, context, note, "INFO")


def _draw_state(layout: Any, context: Any, tree: Any) -> None:
    state = jobs.get_state(tree)
    record = tree.unwire.record
    if state.error:
        box = layout.box()
        box.alert = True
        _draw_message(box, context, state.error, "ERROR")
        if state.needs_overwrite:
            box.operator("unwire.render", text="Replace the Files").overwrite = True
    if state.edited_shot_path:
        layout.operator("unwire.use_edited", icon="IMPORT")
    if group.is_valid(tree):
        _draw_message(layout, context, record.summary, "CHECKMARK" if record.complete else "ERROR")
    elif state.config_error != state.error or not state.error:
        job_label = state.job and state.job.label
        _draw_message(layout, context, job_label or state.config_error or "Not rendered, so shown in magenta", "INFO")


class _Section(_Sidebar):
    bl_parent_id = Main.bl_idname
    applies_to_shot_file = True

    @classmethod
    def poll(cls, context: Any) -> bool:
        tree = get_active_group(context)
        return tree is not None and (cls.applies_to_shot_file or tree.unwire.wires_from != SHOT)

    def draw(self, context: Any) -> None:
        self.layout.use_property_split = True
        self.layout.use_property_decorate = False
        try:
            self.draw_section(self.layout, context, get_active_group(context))
        except InputError as error:
            _draw_message(self.layout, context, str(error), "ERROR")

    def draw_section(self, layout: Any, context: Any, tree: Any) -> None:
        raise NotImplementedError


class Plate(_Section, bpy.types.Panel):
    bl_idname = "UNWIRE_PT_plate"
    bl_label = "Plate"

    def draw_section(self, layout: Any, context: Any, tree: Any) -> None:
        node = group.get_plate_node(tree)
        _draw_image(layout, node, "image", "plate")
        if node.image:
            column = layout.column(align=True)
            for name in ("frame_duration", "frame_start", "frame_offset"):
                column.prop(node, name)
            layout.operator("unwire.play_all")
            if node.has_layers:
                layout.prop(node, "layer")
            layout.prop(node.image.colorspace_settings, "name", text="Color Space")
            if tree.unwire.wires_from != SHOT:
                layout.prop(tree.unwire, "colourspace", placeholder="Automatic")


class Wires(_Section, bpy.types.Panel):
    bl_idname = "UNWIRE_PT_wires"
    bl_label = "Wires"

    def draw_section(self, layout: Any, context: Any, tree: Any) -> None:
        repair = tree.unwire
        _draw_matte(layout, repair, "wires")
        if repair.wires_from == SHOT:
            layout.prop(repair, "shot_file", text="")
        else:
            layout.separator()
            _draw_matte(layout, repair, "holdout")


class Repair(_Section, bpy.types.Panel):
    bl_idname = "UNWIRE_PT_repair"
    bl_label = "Repair"
    applies_to_shot_file = False

    def draw_section(self, layout: Any, context: Any, tree: Any) -> None:
        repair = tree.unwire
        layout.prop(repair, "engine")
        layout.prop(repair, "removal")
        layout.prop(repair, "quality")
        layout.prop(repair, "dobi_grain" if repair.engine == DOBI else "grain")
        row = layout.row(heading="Grow")
        row.prop(repair, "auto_grow")
        if not repair.auto_grow:
            row.prop(repair, "grow", text="")
        _draw_image(layout, repair, "clean_plate", "clean_plate", "Clean Plate")


class Output(_Section, bpy.types.Panel):
    bl_idname = "UNWIRE_PT_output"
    bl_label = "Output"

    def draw_section(self, layout: Any, context: Any, tree: Any) -> None:
        repair = tree.unwire
        placeholder = "The shot file's" if repair.wires_from == SHOT else "Beside the .blend"
        layout.prop(repair, "folder", placeholder=placeholder)
        layout.prop(repair, "custom_range")
        if repair.custom_range:
            column = layout.column(align=True)
            column.prop(repair, "first")
            column.prop(repair, "last")


class QC(_Section, bpy.types.Panel):
    bl_idname = "UNWIRE_PT_qc"
    bl_label = "QC"

    def draw_section(self, layout: Any, context: Any, tree: Any) -> None:
        repair = tree.unwire
        record = tree.unwire.record
        row = layout.row(align=True)
        row.operator("unwire.qc")
        if not record.tally:
            return
        row.operator("unwire.open_report", text="Report", icon="URL")
        if not (group.is_valid(tree) and record.checked == record.signature):
            _draw_message(layout, context, "The shot has changed since this check", "ERROR")
        is_blocked = any(finding.state == "block" for finding in record.findings)
        _draw_message(layout, context, record.tally, "CANCEL" if is_blocked else "CHECKMARK")
        if record.findings:
            layout.template_list(Findings.bl_idname, "", record, "findings", repair, "finding", rows=4)
        if 0 <= repair.finding < len(record.findings):
            _draw_message(layout, context, record.findings[repair.finding].detail, "INFO")


class Findings(bpy.types.UIList):
    bl_idname = "UNWIRE_UL_findings"

    def draw_item(
        self, context: Any, layout: Any, record: Any, finding: Any, icon: int, repair: Any, active_property: str
    ) -> None:
        layout.label(
            text=f"{finding.frame}  {finding.name}", icon=_STATE_ICONS.get(finding.state, "DOT"), translate=False
        )


def draw_add_menu(menu: Any, context: Any) -> None:
    if is_compositor(context):
        menu.layout.operator("unwire.add", text="Unwire")


def _draw_matte(layout: Any, repair: Any, role: str) -> None:
    kind = getattr(repair, f"{role}_from")
    matte = getattr(repair, role)
    layout.prop(repair, f"{role}_from")
    if kind == MASK:
        layout.prop(matte, "mask")
    elif kind == SEQUENCE:
        _draw_image(layout, matte, "image", role, "Matte")
        layout.prop(matte, "channel", placeholder="Automatic")
        layout.prop(matte, "offset")


def _draw_image(layout: Any, owner: Any, name: str, role: str, text: str = "") -> None:
    row = layout.row(align=True)
    row.prop(owner, name, text=text)
    row.operator("unwire.open_image", text="", icon="FILEBROWSER").role = role


def _draw_message(layout: Any, context: Any, text: str, icon: str) -> None:
    """Draw `text` wrapped to the region's width. Blender's labels do not wrap."""
    text_width = context.region.width / (context.preferences.system.ui_scale or 1) - _MARGIN_PIXELS
    column = layout.column(align=True)
    # Do not capitalise a message that may start with a path.
    text = text if "/" in text or ":" in text else text[:1].upper() + text[1:]
    for paragraph in text.splitlines():
        for line in textwrap.wrap(paragraph, max(16, int(text_width / _CHARACTER_PIXELS))):
            column.label(text=line, icon=icon, translate=False)
            icon = "BLANK1"


CLASSES = (Main, Plate, Wires, Repair, Output, QC, Findings)
