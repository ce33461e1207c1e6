"""Registers the add-on's classes, properties, menu item and handlers."""

import bpy

from unwire_blender import jobs, operators, panels, preferences, properties, watcher

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (preferences.Preferences, *properties.CLASSES, *operators.CLASSES, *panels.CLASSES)
)


def register() -> None:
    _register_classes()
    bpy.types.CompositorNodeTree.unwire = bpy.props.PointerProperty(type=properties.Repair)
    bpy.types.NODE_MT_add.append(panels.draw_add_menu)
    watcher.register_handlers()


def unregister() -> None:
    watcher.unregister_handlers()
    jobs.abort_jobs()
    bpy.types.NODE_MT_add.remove(panels.draw_add_menu)
    del bpy.types.CompositorNodeTree.unwire
    _unregister_classes()
