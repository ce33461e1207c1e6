"""The `nuke` and `nukescripts` modules."""

import queue
import sys
import threading
import weakref
from concurrent.futures import Future
from pathlib import Path
from types import ModuleType, SimpleNamespace

from tests.nuke.fake_nuke import pixels, script
from tests.nuke.fake_nuke.knobs import require_main_thread, require_type, session
from tests.nuke.fake_nuke.nodes import Group, Node, Root

GIZMOS = Path(__file__).parents[3] / "gizmos"
module = ModuleType("nuke")
vars(module).update(Group=Group, Node=Node, EXE_PATH="/opt/Nuke/Nuke", WRITE_NON_DEFAULT_ONLY=8, TO_SCRIPT=1)


def start_session(gui, version=16, licence=None):
    """Start a new session, with no plug-in loaded. `licence` is None for a full one, "nc" or "indie"."""
    vars(sys).pop("unwire_guard", None)
    vars(module).update(GUI=gui, NUKE_VERSION_MAJOR=version, NUKE_VERSION_STRING=f"{version} (fake)")
    module.env = {name: name == licence for name in ("nc", "indie")}
    vars(session).update(timers=[], node_limit=10 if licence else None, returned_nodes=set())
    vars(session).update(
        gui=gui, call=_run_script, queue=queue.Queue(), progress_bars=weakref.WeakSet(), undo=True, executing=False
    )
    vars(session).update(
        callbacks=[], errors=[], messages=[], answers=[], callback_stack=[], menus={}, formats={}, executed=[]
    )
    scriptClear()


def process_events():
    """Run the queued main-thread calls, as Nuke does when idle, and let the pending timers expire.

    Nuke calls no callback merely because it is idle, so the fake has no updateUI.
    """
    while not session.queue.empty():
        session.queue.get()()
    expired_timers, session.timers = session.timers, []
    for timer in expired_timers:
        timer.args[0]()


class Timer(threading.Timer):
    """Replaces threading.Timer. One that calls executeInMainThread waits for `process_events`, not for the clock."""

    def start(self):
        session.timers.append(self) if self.function is module.executeInMainThread else super().start()


def _run_script(node, code, knob=None):
    session.callback_stack.append((node, knob))
    try:
        exec(code, {"nuke": module, "__name__": "__main__"}) if isinstance(code, str) else code()
    finally:
        session.callback_stack.pop()


def _run_callbacks(event, node):
    for name, callback, node_class in list(session.callbacks):
        if (name, node_class) == (event, node.Class()):
            _run_script(node, callback)


def export_function(function):
    def call(*args, **kwargs):
        require_main_thread(function.__name__)
        return function(*args, **kwargs)

    setattr(module, function.__name__, call)
    return call


def _require_gui(name):
    if not session.gui:
        raise RuntimeError(f"{name} needs the GUI")


for _name, _function in {
    "root": lambda: session.root,
    "views": lambda: session.views,
    "executing": lambda: session.executing,
    "thisNode": lambda: session.callback_stack[-1][0],
    "thisKnob": lambda: SimpleNamespace(name=lambda: session.callback_stack[-1][1]),
    "toNode": lambda name: session.groups[-1].node(name),
    "filenameFilter": lambda name: require_type(name, str),
    "tprint": lambda text: print(text),
    "getPaneFor": lambda name: _require_gui("getPaneFor") or name,
    "message": lambda text: _require_gui("message") or session.messages.append(require_type(text, str)),
    "ask": lambda text: (
        _require_gui("ask") or session.messages.append(require_type(text, str)) or session.answers.pop(0)
    ),
    "addFormat": lambda text: session.formats.update({text.split()[-1]: text}),
    "addBeforeRender": lambda call: session.callbacks.append(("beforeRender", call, "Write")),
    "addOnScriptSave": lambda call: session.callbacks.append(("onScriptSave", call, "Root")),
    "addOnCreate": lambda call, nodeClass: session.callbacks.append(("onCreate", call, nodeClass)),
    "selectedNodes": lambda: [node for node in session.groups[-1].nodes() if node["selected"].value()],
}.items():
    _function.__name__ = _name
    export_function(_function)

module.Undo = SimpleNamespace(
    disabled=lambda: not session.undo,
    disable=lambda: setattr(session, "undo", False),
    enable=lambda: setattr(session, "undo", True),
)


@export_function
def frame(number=None):
    session.frame = session.frame if number is None else require_type(number, int)
    return session.frame


@export_function
def selectedNode():
    if not (selected := module.selectedNodes()):
        raise ValueError("no node selected")
    return selected[-1]


@export_function
def menu(name):
    _require_gui("menu")

    def add_menu(title, icon):
        return SimpleNamespace(addCommand=lambda item, code: session.menus.update({f"{name}/{title}/{item}": code}))

    return SimpleNamespace(addMenu=add_menu)


def _build_nodes(entries, parent):
    nodes = {}
    for entry in entries:
        node = session.root if entry.kind == "Root" else (Group if entry.kind == "Group" else Node)(entry.kind, parent)
        nodes[entry] = node
        node._load(entry.knobs)
        # Nuke does not guarantee that child nodes or inputs exist when onCreate runs.
        _run_script(node, node["onCreate"].value())
        _run_callbacks("onCreate", node)
        _build_nodes(entry.children, node)
        for index, source in enumerate(entry.inputs):
            node.setInput(index, nodes.get(source))
    return list(nodes.values())


@export_function
def scriptReadText(text):
    _build_nodes(script.parse(text), session.groups[-1])


@export_function
def nodePaste(path):
    assert not module.selectedNodes(), "it would be connected to the selection"
    return _build_nodes(script.parse(Path(require_type(path, str)).read_text("utf-8")), session.groups[-1])[-1]


@export_function
def createNode(node_class, inpanel=True):
    if not (gizmo := GIZMOS / f"{node_class}.gizmo").exists():
        return (Group if node_class == "Group" else Node)(node_class, session.groups[-1])
    (node,) = _build_nodes(script.parse(gizmo.read_text("utf-8")), session.groups[-1])
    if inpanel and session.gui:
        _run_script(node, node["knobChanged"].value(), "showPanel")
    return node


class _Nodes:
    def __getattr__(self, node_class):
        def create_node(inputs=(), **values):
            node = createNode(node_class, inpanel=False)
            for index, source in enumerate(inputs):
                node.setInput(index, source)
            for name, value in values.items():
                node[name].setValue(value)
            return node

        return create_node


module.nodes = _Nodes()


@export_function
def delete(node):
    for inner in list(node._nodes) if isinstance(node, Group) else ():
        delete(inner)
    node.parent()._nodes.remove(node)
    node._deleted = True


@export_function
def execute(write, first, last):
    if session.executing:
        raise RuntimeError("I'm already executing something else")
    session.executing = True
    try:
        _run_callbacks("beforeRender", write)
        for frame_number in range(require_type(first, int), require_type(last, int) + 1):
            if session.answers[:1] == ["Cancel"]:
                raise RuntimeError(session.answers.pop(0) + "led")
            pixels.execute_write(write, frame_number)
            session.executed.append(Path(write["file"].evaluate(frame_number)).name)
    finally:
        session.executing = False


@export_function
def scriptClear():
    for node in list(session.root._nodes) if hasattr(session, "root") else ():
        delete(node)
    vars(session).update(root=Root("Root", None), frame=1, proxy=False, views=["main"], pixel_aspect=1.0)
    session.groups = [session.root]


@export_function
def scriptSave():
    _run_callbacks("onScriptSave", session.root)
    Path(session.root.name()).write_text(session.root._serialize_text() + session.root._serialize_children(), "utf-8")


@export_function
def scriptSaveAs(path, overwrite):
    session.root["name"].setValue(path)
    scriptSave()


@export_function
def scriptOpen(path):
    scriptReadText(Path(require_type(path, str)).read_text("utf-8"))


def _submit_to_main_thread(call, args=()):
    assert session.gui and threading.current_thread() is not threading.main_thread(), "Nuke would hang"
    future = Future()

    def run():
        try:
            future.set_result(call(*require_type(args, tuple)))
        except Exception as error:
            session.errors.append(repr(error))
            future.set_result(None)

    session.queue.put(run)
    return future


module.executeInMainThread = lambda call, args=(): _submit_to_main_thread(call, args) and None
module.executeInMainThreadWithResult = lambda call, args=(): _submit_to_main_thread(call, args).result()


class ProgressTask:
    """A progress bar. It can be used from any thread, and stays open while it is referenced."""

    def __init__(self, title):
        self.title = require_type(title, str)
        self.text = ""
        self.percent = 0
        self.cancelled = False
        session.progress_bars.add(self)

    def setMessage(self, text):
        self.text = require_type(text, str)

    def setProgress(self, percent):
        assert 0 <= require_type(percent, int) <= 100
        self.percent = percent

    def isCancelled(self):
        return self.cancelled


module.ProgressTask = ProgressTask


def _register_widget(widget, name, id, create=False):
    def add_to_pane(pane):
        session.panes.append(eval(widget, {})())
        session.panes[-1].show()

    _require_gui("a panel")
    session.menus[f"Pane/{name}"] = require_type(widget, str)
    return SimpleNamespace(addToPane=add_to_pane) if create else None


scripts = ModuleType("nukescripts")
scripts.panels = SimpleNamespace(registerWidgetAsPanel=_register_widget)
session.panes = []
