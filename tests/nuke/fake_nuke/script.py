"""Parses gizmo and script text, which is a stack-machine program, into a node graph."""

from dataclasses import dataclass, field

from unwire.roto.formats import tcl

GROUPS = ("Group", "Gizmo")


@dataclass(eq=False)
class Entry:
    """A parsed node. `knobs` pairs each name with a token or a tree. `children` are the nodes of a Group."""

    kind: str
    knobs: list
    inputs: list
    children: list = field(default_factory=list)

    def get(self, name, default=None):
        return dict(self.knobs).get(name, default)


def restore_newlines(text):
    """Restore the line breaks that `parse` masked from the Tcl reader. Some knobs contain Python."""
    return text.replace("\0", "\n") if isinstance(text, str) else [restore_newlines(item) for item in text]


def parse(text):
    """Return the top-level nodes. Raise ValueError for an undefined variable or an unterminated Group."""
    text = "\\\\".join(part.replace("\\n", "\0") for part in text.split("\\\\"))
    levels = [([], [])]
    variables = {}
    tokens = []
    for command in tcl.parse_commands(text):
        nodes, stack = levels[-1]
        if isinstance(command, str):
            tokens = [*tokens, command]
            # A version has one word or two.
            if tokens[0] == "version" and len(tokens) > 1 and not command.lstrip("v")[:1].isdigit():
                tokens = [command]
            tokens = _execute_command(tokens, levels, variables)
            continue
        if tokens[:1] == ["add_layer"]:
            tokens = []
            continue
        values = [restore_newlines(item if isinstance(item, str) else tcl.parse_tree(text, item)) for item in command]
        if len(values) % 2 or len(tokens) != 1 + (tokens[:1] == ["clone"]):
            raise ValueError(f"{tokens} is not a class with pairs of knobs and values")
        kind = _get_variable(variables, tokens[1]).kind if tokens[0] == "clone" else tokens[-1]
        entry = Entry(kind, list(zip(values[::2], values[1::2], strict=True)), [])
        count = 0 if kind == "Root" else sum(map(int, entry.get("inputs", "1").split("+")))
        if len(stack) < count and len(levels) > 1:
            raise ValueError(f"{entry.get('name')} takes more inputs than are on the stack")
        entry.inputs = [stack.pop() if stack else None for _ in range(count)]
        nodes.append(entry)
        stack.append(entry)
        if kind in GROUPS:
            levels.append((entry.children, []))
        tokens = []
    if len(levels) > 1:
        raise ValueError("a Group has no end_group")
    return levels[0][0]


def _execute_command(tokens, levels, variables):
    """Execute `tokens` if they form a complete command. Return the tokens that are still pending."""
    stack = levels[-1][1]
    match tokens:
        case ["set", name, "[stack", "0]"]:
            variables[name] = stack[-1] if stack else None
        case ["push", name]:
            stack.append(None if name == "0" else _get_variable(variables, name))
        case ["end_group"]:
            if len(levels) == 1:
                raise ValueError("end_group ends nothing")
            levels.pop()
        case _:
            return tokens
    return []


def _get_variable(variables, name):
    if name[1:] not in variables:
        raise ValueError(f"{name} was never set")
    return variables[name[1:]]


def quote_text(text):
    return tcl.quote_word(text).replace("\n", "\\n")
