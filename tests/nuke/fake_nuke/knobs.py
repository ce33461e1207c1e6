"""Knobs, and the state of the session that they are evaluated in."""

import functools
import re
import threading
from pathlib import Path
from types import SimpleNamespace

from tests.nuke.fake_nuke import expressions
from tests.nuke.fake_nuke.script import quote_text

session = SimpleNamespace()
CONFIG_DIRECTORY = Path(__file__).with_name("ocio")


def validate_calls(cls):
    """Make each public method of `cls` require the main thread and a node that has not been deleted."""

    def wrap_method(method):
        @functools.wraps(method)
        def call(self, *args, **kwargs):
            require_main_thread(method.__name__)
            if getattr(self, "_node", self)._deleted:
                raise ValueError("A PythonObject is not attached to a node")
            return method(self, *args, **kwargs)

        return call

    for name, method in list(vars(cls).items()):
        if callable(method) and (name[0] != "_" or name == "__getitem__"):
            setattr(cls, name, wrap_method(method))
    return cls


def require_main_thread(name):
    if threading.current_thread() is not threading.main_thread():
        session.errors.append(f"{name} was called off the main thread")
        raise RuntimeError(session.errors[-1])


def require_type(value, *types):
    if not isinstance(value, types):
        raise TypeError(f"{value!r} is not {' or '.join(kind.__name__ for kind in types)}")
    return value


@validate_calls
class Knob:
    """A string knob."""

    def __init__(self, node, default=""):
        self._node = node
        self._default = default
        self._value = default
        self._enabled = True

    def Class(self):
        return type(self).__name__

    def value(self):
        return self._value

    def setValue(self, value):
        self._value = require_type(value, str)

    def setEnabled(self, enabled):
        self._enabled = require_type(enabled, bool)

    def toScript(self):
        return self._value

    def fromScript(self, text):
        self._value = require_type(text, str)

    def _load(self, value):
        self.setValue(value if isinstance(value, str) else " ".join(map(str, value)))

    def _serialize_text(self):
        return quote_text(self._value)


@validate_calls
class File_Knob(Knob):
    def evaluate(self, frame=None):
        frame = session.frame if frame is None else require_type(frame, int)
        name = expressions.substitute_tcl(self._value, {"value root.name": session.root["name"].value()}, {})
        return re.sub(r"(#+)|%(\d*)d", lambda match: f"{frame:0{len(match[1] or '') or int(match[2] or 1)}d}", name)


@validate_calls
class Button(Knob):
    def execute(self):
        session.call(self._node, self._value)


@validate_calls
class Reload(Knob):
    """A Read caches pixels by file name until this button is pressed."""

    def __init__(self, node):
        super().__init__(node)
        self._cached = {}

    def execute(self):
        self._cached.clear()


@validate_calls
class Number(Knob):
    """One or more fields, each a number or the text of an expression."""

    def __init__(self, node, default):
        self._kind = type(default[0] if isinstance(default, list) else default)
        super().__init__(node, default if isinstance(default, list) else [default])

    def value(self):
        return self._kind(self.getValueAt(session.frame))

    def getValueAt(self, frame, index=0):
        field = self._value[index]
        return float(self._node._evaluate_expression(field, frame) if isinstance(field, str) else field)

    def setValue(self, value, index=0):
        require_type(value, *{bool: (bool,), int: (int,), float: (int, float)}[self._kind])
        if not isinstance(self._value[index], str):
            self._value = [*self._value[:index], value, *self._value[index + 1 :]]

    def setExpression(self, text):
        self._value = [require_type(text, str)]

    def isAnimated(self):
        return any(isinstance(field, str) for field in self._value)

    def toScript(self):
        return " ".join(f"{{{quote_text(item)}}}" if isinstance(item, str) else f"{item:.9g}" for item in self._value)

    def _load(self, value):
        literals = {"true": 1.0, "false": 0.0}
        fields = value if isinstance(value, list) else [value]
        self._value = [item[0] if isinstance(item, list) else float(literals.get(item, item)) for item in fields]

    def _serialize_text(self):
        return f"{{{self.toScript()}}}"


@validate_calls
class Menu(Knob):
    def __init__(self, node, items):
        super().__init__(node, items[0])
        self._items = items

    def setValue(self, value):
        if value not in self._items:
            raise ValueError(f"{value!r} is not one of {self._items}")
        self._value = value

    def values(self):
        return list(self._items)

    def getValueAt(self, frame, index=0):
        return self._items.index(self._value)


@validate_calls
class Colourspace(Menu):
    def value(self):
        knob = {".png": "int8Lut", ".tif": "int16Lut", ".dpx": "logLut"}.get(
            self._node["file"].value()[-4:], "floatLut"
        )
        return f"default ({session.root[knob].value()})" if self._value == "default" else self._value


def make_default_lut_knob(nuke_name, ocio_role):
    """Return the class of a Root knob whose default depends on the colour management."""

    class DefaultLut(Knob):
        def value(self):
            return self._value or (ocio_role if self._node["colorManagement"].value() == "OCIO" else nuke_name)

    return DefaultLut


@validate_calls
class StockConfigPath(File_Knob):
    def evaluate(self, frame=None):
        return (CONFIG_DIRECTORY / f"{self._node['OCIO_config'].value()}.ocio").as_posix()


def create_user_knob(node, definition):
    """Return the name and knob for an addUserKnob `definition`."""
    code, name, *rest = definition
    if "R" in rest:
        del rest[rest.index("R") : rest.index("R") + 3]
    options = [item for item in rest if isinstance(item, list) or not re.fullmatch(r"[-+][A-Z]+", item)]
    options = dict(zip(options[::2], options[1::2], strict=True))
    assert options.keys() <= {"l", "t", "T", "M"}, definition
    if code in ("3", "6", "7"):
        return name, Number(node, {"3": 0, "6": False, "7": 0.0}[code])
    if code == "4":
        return name, Menu(node, options["M"])
    return name, {"1": Knob, "2": File_Knob, "20": Knob, "22": Button, "26": Knob}[code](node, options.get("T", ""))
