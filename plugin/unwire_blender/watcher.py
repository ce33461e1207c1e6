"""Keeps each node group's validity current: on a timer, and when Blender loads, saves or renders."""

import contextlib
import sys
import threading
import time
from pathlib import Path
from typing import Any

import bpy
from bpy.app import handlers

from unwire.errors import UnwireError
from unwire_blender import actions, group, images, jobs, shot_builder
from unwire_blender.properties import list_repair_groups
from unwire_blender.shot_builder import ShotPlan

_TICK_SECONDS = 0.2
_POLL_INTERVAL_SECONDS = 1.0

_last_poll_time = 0.0
_saved_paths: list[tuple[Any, str, str]] = []


def on_timer() -> float:
    global _last_poll_time
    # A render reads the node groups on its own thread.
    if bpy.app.is_job_running("RENDER"):
        return _TICK_SECONDS
    changed = jobs.advance_jobs()
    if time.monotonic() - _last_poll_time > _POLL_INTERVAL_SECONDS:
        _last_poll_time = time.monotonic()
        for tree in list_repair_groups():
            changed |= poll_group(tree)
    for window in bpy.context.window_manager.windows if changed else ():
        for area in window.screen.areas:
            if area.type == "NODE_EDITOR":
                area.tag_redraw()
    return _TICK_SECONDS


def poll_group(tree: Any) -> bool:
    """Update the validity of `tree`, and return whether it changed since the last poll.

    The engine is queried only after the settings and files have been stable for one poll.
    """
    state = jobs.get_state(tree)
    if state.job and not state.job.automatic:
        state.change_key = ""
        return False
    if group.needs_rebuild(tree):
        group.rebuild_nodes(tree)
        tree.unwire.record.signature = state.change_key = ""
    plan = _try_build_plan(tree)
    if (change_key := plan.get_change_key() if plan else state.config_error) != state.change_key:
        state.change_key = change_key
        state.needs_status_check = not _update_validity(tree, plan)
        state.edited_shot_path = str(actions.find_edited_shot(tree, plan) or "") if plan else ""
        return True
    if plan and state.needs_status_check and not state.job:
        state.needs_status_check = False
        if _may_have_frames(plan):
            jobs.start_job(tree, actions.update_frame_states, automatic=True)
    return False


def _try_build_plan(tree: Any) -> ShotPlan | None:
    state = jobs.get_state(tree)
    try:
        plan = shot_builder.build_plan(tree)
        state.config_error = ""
    except UnwireError as error:
        plan = None
        state.config_error = str(error)
    return plan


def _update_validity(tree: Any, plan: ShotPlan | None) -> bool:
    """Mark `tree` valid if nothing has changed since the engine's last check, and return the flag."""
    job = jobs.get_state(tree).job
    is_valid = (
        plan is not None and plan.get_signature() == tree.unwire.record.signature and not (job and not job.automatic)
    )
    group.set_valid(tree, is_valid)
    return is_valid


def _may_have_frames(plan: ShotPlan) -> bool:
    return plan.shot_file is not None or plan.directory.exists()


@handlers.persistent
def _on_render(*_: object) -> None:
    for tree in (tree for tree in list_repair_groups() if tree.users):
        state = jobs.get_state(tree)
        plan = _try_build_plan(tree)
        if not _update_validity(tree, plan):
            state.change_key = ""
            # A render from the menu starts on its own thread, where nodes cannot be rebuilt.
            is_main_thread = threading.current_thread() is threading.main_thread()
            if plan and _may_have_frames(plan) and not state.job and is_main_thread:
                jobs.start_job(tree, actions.update_frame_states, automatic=True)
                jobs.wait_for_job(tree)
        if not (group.is_valid(tree) and tree.unwire.record.complete):
            problem = state.config_error or state.error or "not rendered"
            reason = tree.unwire.record.summary if group.is_valid(tree) else problem
            reason = "; ".join(reason.splitlines())
            print(f"unwire: {tree.name}: frames that are not up to date are magenta ({reason})", file=sys.stderr)


@handlers.persistent
def _on_save(target: str, *_: object) -> None:
    """Rebase the add-on's relative paths for `target`. Blender does this only for its own paths."""
    _saved_paths.clear()
    moved = bpy.data.filepath and target and Path(target).parent != Path(bpy.data.filepath).parent
    for tree in list_repair_groups():
        _update_validity(tree, _try_build_plan(tree))
        repair = tree.unwire
        for owner, name in ((repair, "shot_file"), (repair, "folder"), (repair.record, "page")) if moved else ():
            if (original := getattr(owner, name)).startswith("//"):
                _saved_paths.append((owner, name, original))
                path = str(images.resolve_path(original))
                with contextlib.suppress(ValueError):  # On another drive.
                    path = bpy.path.relpath(path, start=str(Path(target).parent))
                setattr(owner, name, path)


@handlers.persistent
def _after_save(target: str, *_: object) -> None:
    # After Save Copy or a failed save, the open file has not moved.
    if target != bpy.data.filepath:
        for owner, name, original in _saved_paths:
            setattr(owner, name, original)
    _saved_paths.clear()


@handlers.persistent
def _on_load(*_: object) -> None:
    jobs.abort_jobs()


@handlers.persistent
def _after_undo(*_: object) -> None:
    for tree in list_repair_groups():
        jobs.get_state(tree).change_key = ""


_HANDLERS = (
    (handlers.render_init, _on_render),
    (handlers.save_pre, _on_save),
    (handlers.save_post, _after_save),
    (handlers.save_post_fail, _after_save),
    (handlers.load_pre, _on_load),
    (handlers.undo_post, _after_undo),
    (handlers.redo_post, _after_undo),
)


def register_handlers() -> None:
    bpy.app.timers.register(on_timer, persistent=True)
    for listeners, handler in _HANDLERS:
        listeners.append(handler)


def unregister_handlers() -> None:
    if bpy.app.timers.is_registered(on_timer):
        bpy.app.timers.unregister(on_timer)
    for listeners, handler in _HANDLERS:
        listeners.remove(handler)
