"""The engine's location. It is never stored in a .blend, so that opening one cannot select a program to run."""

# bpy has no types, and declares properties as annotations.
# mypy: disable-error-code="misc, valid-type"

import os
from pathlib import Path
from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from unwire.client import Engine
from unwire.client.launch import PYTHON_VARIABLE
from unwire.errors import MachineError
from unwire_blender.images import has_studio_ocio_config

_ENGINE_FILE = Path(__file__).with_name("engine.txt")


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    python: StringProperty(
        name="Engine's Python",
        description=f"Unwire's Python. Defaults to ${PYTHON_VARIABLE}, or else the one that built the add-on",
        subtype="FILE_PATH",
    )
    device: EnumProperty(
        name="Device",
        description="Where the network runs",
        items=[("auto", "Auto", "CUDA if it works, or else the CPU"), ("cpu", "CPU", ""), ("cuda", "CUDA", "")],
    )

    def draw(self, context: Any) -> None:
        self.layout.use_property_split = True
        self.layout.prop(self, "python", placeholder=_get_default_python())
        self.layout.prop(self, "device")


def _get_default_python() -> str:
    return os.environ.get(PYTHON_VARIABLE) or (_ENGINE_FILE.read_text("utf-8") if _ENGINE_FILE.exists() else "")


def get_engine() -> Engine:
    """Return the configured engine. Raise MachineError if its Python does not exist."""
    preferences = bpy.context.preferences.addons[__package__].preferences
    python = Path(bpy.path.abspath(preferences.python) or _get_default_python())
    if not python.is_file():
        cause = "cannot find the engine's Python; set it in Preferences > Add-ons > Unwire"
        raise MachineError(cause, python if python.name else None)
    host = Path(bpy.utils.resource_path("LOCAL")).parent
    return Engine(python, preferences.device, host=host, unset=() if has_studio_ocio_config() else ("OCIO",))
