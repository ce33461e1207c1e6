"""Registers and opens the docked pane. Nuke imports `dock`, and therefore Qt, only when it creates the widget."""

from __future__ import annotations

from typing import Any

import nuke

MIN_NUKE_VERSION = 16
# Users' workspaces store both strings.
_WIDGET_EXPRESSION = "__import__('unwire_nuke.dock', fromlist=['Dock']).Dock"
_PANE_ID = "unwire.panel"

docks: list[Any] = []
"""The open `Dock` widgets."""


def register_pane(create: bool = False) -> Any:
    """Add the pane to Nuke's menu. If `create`, also return a new instance of it."""
    from nukescripts import panels

    return panels.registerWidgetAsPanel(_WIDGET_EXPRESSION, "Unwire", _PANE_ID, create=create)


def show_pane(node: nuke.Group) -> None:
    """Show `node` in the pane, first opening the pane beside the viewer if necessary."""
    if not docks:
        register_pane(create=True).addToPane(nuke.getPaneFor("Viewer.1") or nuke.getPaneFor("Properties.1"))
    node.selectOnly()
    for dock in docks:
        dock.show_node(node)
