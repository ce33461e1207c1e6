"""Loads the plug-in in a Python like Nuke's. Arguments: PLUGIN_DIRECTORY SHOT_FILE.

The fake Nuke and tests.polling are not importable here, so `nuke` is a MagicMock.
"""

import importlib
import importlib.util
import pkgutil
import sys
import time
from pathlib import Path
from unittest import mock

plugin_directory = Path(sys.argv[1], "python")
shot_path = Path(sys.argv[2])
sys.path.append(str(plugin_directory))
for name in ("nuke", "nukescripts"):
    sys.modules[name] = mock.MagicMock(__name__=name, EXE_PATH="/opt/Nuke/Nuke")
has_qt = importlib.util.find_spec("PySide6") is not None


def import_all_modules():
    for package in ("unwire", "unwire_nuke", "unwire_ui")[: 2 + has_qt]:
        for module in pkgutil.walk_packages([str(plugin_directory / package)], package + "."):
            if has_qt or module.name != "unwire_nuke.dock":
                importlib.import_module(module.name)


def render_frame():
    from unwire.client import ServiceTask
    from unwire.shot import load, save
    from unwire_nuke import host

    save(load(shot_path), shot_path)
    task = ServiceTask(host.get_engine(), "render", load(shot_path), first=1001, last=1001, overwrite=False)
    assert task.wait(300) and task.status.state == "done", task.status


def open_dock():
    from PySide6.QtWidgets import QApplication

    from unwire_nuke import dock, knobs

    application = QApplication(["Nuke", "-platform", "offscreen"])
    errors = []
    deadline = time.monotonic() + 300
    sys.excepthook = lambda *exc_info: errors.append(exc_info) or sys.__excepthook__(*exc_info)
    knobs.get_shot_path = lambda node: shot_path
    dock._get_selected_node = lambda: None
    dock.Dock._sync_frame_from_nuke = dock.Dock._update_widgets = lambda self: None
    widget = dock.Dock()
    widget.set_node(mock.MagicMock())
    panel = widget.panel
    panel.parentWidget().setCurrentWidget(panel)
    widget.resize(1400, 860)
    widget.show()
    while not panel.session.ready or panel.session.frame_loader.get_pending_kinds(1001):
        assert time.monotonic() < deadline and not errors
        application.processEvents()
        time.sleep(0.01)
    for page in reversed(range(panel.pages.count())):
        panel.pages.setCurrentIndex(page)
        application.processEvents()
        widget.grab().save(str(shot_path.with_name("dock.png")))
    assert not errors and not panel.session.frame_loader.get_error()
    panel.session.close()


import_all_modules()
render_frame()
if has_qt:
    open_dock()
