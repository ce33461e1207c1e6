"""Entry points for the plug-in directory's init.py and menu.py."""

from __future__ import annotations

import nuke

from unwire_nuke import actions, pane, staleness

GIZMOS = ("Unwire", "UnwireOverride", "UnwireAttach", "UnwireAttention", "UnwireQC")


def register_callbacks() -> None:
    # The callbacks visit every node, which would use up the ten that other tools need.
    if staleness.has_limited_licence():
        return
    staleness.register_callbacks()
    if not nuke.GUI:
        nuke.addBeforeRender(actions.record_farm_frames)


def register_menus() -> None:
    menu = nuke.menu("Nodes").addMenu("Unwire", icon="MarkerRemoval.png")
    if staleness.has_limited_licence():
        menu.addCommand("Needs a Full Licence", f"nuke.message({'Unwire: ' + staleness.LICENCE_MESSAGE!r})")
        return
    commands = {name: f"nuke.createNode({name!r})" for name in GIZMOS}
    commands["UnwireAttach"] += "['reference_frame'].setValue(nuke.frame())"
    commands["UnwireRestore"] = commands["UnwireOverride"] + "['restore'].setValue(True)"
    for name in sorted(commands):
        menu.addCommand(name, commands[name])
    if nuke.NUKE_VERSION_MAJOR >= pane.MIN_NUKE_VERSION:
        pane.register_pane()
