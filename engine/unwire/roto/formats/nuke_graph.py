"""Follows the node stack of a Nuke script, to find what is connected to each node's first input."""

from dataclasses import dataclass, replace

from unwire.roto.formats import tcl
from unwire.roto.formats.curves import UnsupportedError, parse_decimal
from unwire.roto.formats.image_format import ImageFormat

GROUP_CLASSES = ("Group", "LiveGroup", "VariableGroup", "Gizmo")
ROTO_CLASSES = ("Roto", "RotoPaint")

_PASS_THROUGH_CLASSES = ("Dot", "NoOp", "PostageStamp")
_FORMAT_PRESERVING_CLASSES = (
    *("Blur", "Clamp", "ColorCorrect", "Colorspace", "Copy", "Denoise2", "EXPTool", "Gamma", "Grade", "Log2Lin"),
    *("Merge2", "Multiply", "OCIOColorSpace", "OCIOLogConvert", "Remove", "Saturation", "Sharpen", "Shuffle"),
    *("Shuffle2", "Tracker4"),
)

Knobs = dict[str | tcl.Block, str | tcl.Block]


@dataclass(frozen=True)
class Stream:
    """What is known about a node's output."""

    image_format: ImageFormat | None = None
    is_footage: bool = False
    """Whether `image_format` is that of a Read. Other formats may have a different framing from the plate."""
    alpha_items: tuple[range, ...] = ()
    """The indices of the shapes that are in its alpha."""


class NodeGraph:
    """Takes the script's words and nodes in order. In its stacks, None is a disconnected input."""

    def __init__(self) -> None:
        self._stacks: list[list[Stream | None]] = [[]]
        self._variables: dict[str, Stream | None] = {}
        self._previous_word = ""
        self._root_format: ImageFormat | None = None

    def read_word(self, word: str) -> None:
        """Interprets `push`, `set NAME [stack 0]` and `end_group`."""
        stack = self._stacks[-1]
        if self._previous_word == "push":
            stack.append(None if word == "0" else self._variables.get(word.removeprefix("$"), Stream()))
        elif self._previous_word == "set":
            self._variables[word] = stack[-1] if stack else Stream()
        elif word == "end_group" and len(self._stacks) > 1:
            self._stacks.pop()
        self._previous_word = word

    def add_node(self, node_class: str, knobs: Knobs, item_indices: range) -> Stream:
        """Adds a node whose shapes have `item_indices`, and returns the stream that it draws on."""
        if node_class == "Root":
            self._root_format = _parse_format(knobs)
        # Commands such as add_layer take braces too, but make no node.
        if node_class == "Root" or (node_class.islower() and "name" not in knobs):
            return Stream()
        source = self._pop_inputs(knobs) or Stream(_parse_format(knobs) or self._root_format)
        if node_class in ROTO_CLASSES:
            writes_alpha = knobs.get("output", "alpha") in ("alpha", "rgba")
            if not writes_alpha or knobs.get("replace") in ("true", "1"):
                source = replace(source, alpha_items=())
            output = replace(source, alpha_items=_append_range(source.alpha_items, item_indices) * writes_alpha)
        elif node_class in _PASS_THROUGH_CLASSES:
            output = source
        elif node_class in _FORMAT_PRESERVING_CLASSES:
            output = replace(source, alpha_items=())
        elif node_class == "Read":
            output = Stream(_parse_format(knobs), is_footage=True)
        elif node_class == "Reformat" and "type" not in knobs and "disable" not in knobs:
            output = Stream(_parse_format(knobs) or self._root_format)
        else:
            output = Stream()
        self._stacks[-1].append(output)
        if node_class in GROUP_CLASSES:
            self._stacks.append([])
        return source

    def _pop_inputs(self, knobs: Knobs) -> Stream | None:
        """Removes the node's inputs from the stack and returns the first. Mask inputs are counted as in `2+1`."""
        terms = str(knobs.get("inputs", "1")).split("+")
        input_count = sum(int(term) for term in terms if term.isdecimal() and len(term) < 6)
        if not input_count:
            return None
        stack = self._stacks[-1]
        first_input = stack[-1] if stack else Stream()
        del stack[-input_count:]
        return first_input


def _append_range(ranges: tuple[range, ...], added: range) -> tuple[range, ...]:
    if ranges and ranges[-1].stop == added.start:
        return (*ranges[:-1], range(ranges[-1].start, added.stop))
    return (*ranges, added)


def _parse_format(knobs: Knobs) -> ImageFormat | None:
    """Reads `format "width height x y right top pixel_aspect name"`. Returns None if it is absent or not numeric."""
    try:
        width, height, *_, pixel_aspect = numbers = list(map(parse_decimal, str(knobs.get("format")).split()[:7]))
    except UnsupportedError, ValueError:
        return None
    is_valid = len(numbers) == 7 and min(width, height, pixel_aspect) > 0
    return ImageFormat(width, height, pixel_aspect) if is_valid else None
