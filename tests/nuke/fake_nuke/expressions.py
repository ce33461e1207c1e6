"""Nuke's expressions, and the Tcl that it runs in file names."""

import re

import numpy as np

_TOKEN = re.compile(r"\s*(\d+\.?\d*(?:e-?\d+)?|[A-Za-z_][\w.]*|&&|\|\||[<>=!]=|[-+*/<>!?:(),])")
_PRECEDENCE_LEVELS = [
    {"||": np.logical_or},
    {"&&": np.logical_and},
    {"==": np.equal, "!=": np.not_equal},
    {"<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal},
    {"+": np.add, "-": np.subtract},
    {"*": np.multiply, "/": np.divide},
]
_FUNCTIONS = {"abs": np.abs, "fmod": np.fmod, "sin": np.sin, "cos": np.cos, "min": np.minimum}
_FUNCTIONS["clamp"] = lambda x: np.clip(x, 0, 1)


def substitute_tcl(text, commands, variables):
    """Expand Tcl in `text`. Raise RuntimeError for anything not in `commands` or `variables`."""

    def replace_match(match):
        if match[1]:
            return match[1]
        definitions, name = (commands, match[2]) if match[2] is not None else (variables, match[3])
        if name not in definitions:
            raise RuntimeError(f"Tcl would run {match[0]}")
        return str(definitions[name])

    return re.sub(r"\\(.)|\[([^\]]*)\]?|\$(\w+)", replace_match, text)


def evaluate_expression(text, lookup):
    """Evaluate `text` on numbers or arrays, with C operator precedence. `lookup` returns a name's value."""
    tokens = _TOKEN.findall(text)[::-1]
    if "".join(tokens[::-1]) != "".join(text.split()):
        raise SyntaxError(text)

    def accept_token(token):
        return bool(tokens) and tokens[-1] == token and tokens.pop()

    def expect_token(token):
        if not accept_token(token):
            raise SyntaxError(f"{text}: no {token}")

    def parse_conditional():
        value = parse_binary(0)
        if accept_token("?"):
            true_value = parse_conditional()
            expect_token(":")
            return np.where(value != 0, true_value, parse_conditional())
        return value

    def parse_binary(level):
        if level == len(_PRECEDENCE_LEVELS):
            return parse_atom()
        value = parse_binary(level + 1)
        while tokens and tokens[-1] in _PRECEDENCE_LEVELS[level]:
            value = _PRECEDENCE_LEVELS[level][tokens.pop()](value, parse_binary(level + 1)) * 1.0
        return value

    def parse_atom():
        if accept_token("!"):
            return (parse_atom() == 0) * 1.0
        if accept_token("-"):
            return -parse_atom()
        name = None if accept_token("(") else tokens.pop()
        if name is None or accept_token("("):
            values = [parse_conditional()]
            while name and accept_token(","):
                values.append(parse_conditional())
            expect_token(")")
            return _FUNCTIONS[name](*values) if name else values[0]
        return float(name) if name[0].isdigit() else lookup(name)

    value = parse_conditional()
    if tokens:
        raise SyntaxError(text)
    return value
