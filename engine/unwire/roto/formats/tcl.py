"""Tokenises Nuke script text into words and brace-delimited blocks, without evaluating it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from unwire.errors import InputError
from unwire.roto.formats.scene import DEPTH_MESSAGE, MAX_LAYER_DEPTH

Tree = list[Any]
"""A list of words and nested trees."""

# Pasted text can contain Unicode spaces, and concatenated files an interior byte-order mark.
_WORD = r'"(?:[^"\\]++|\\.)*+"|(?:[^\s\ufeff\u200b{}\\]++|\\.)++'
_TOKEN = re.compile(r"[{}]|" + _WORD, re.DOTALL)
_TOKEN_OR_COMMENT = re.compile(r"(?:^|(?<=[\r\n]))[ \t]*+#[^\r\n]*+|" + _TOKEN.pattern, re.DOTALL)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_MAX_DEPTH = MAX_LAYER_DEPTH + 16


class Block(NamedTuple):
    """The text offsets of the unparsed contents of a pair of braces."""

    start: int
    end: int


def build_error(text: str, position: int, cause: str) -> InputError:
    return InputError(f"line {text.count(chr(10), 0, position) + 1}: {cause}")


def parse_commands(text: str) -> Iterator[str | list[str | Block]]:
    """Yield each top-level word, and each node's knobs as a list of words and blocks."""
    position, open_position = 0, 0
    knobs: list[str | Block] | None = None
    while match := _TOKEN_OR_COMMENT.search(text, position):
        token, position = match[0], match.end()
        if token == "{" and knobs is None:
            knobs, open_position = [], position
        elif token == "{" and knobs is not None:
            knobs.append(block := _find_block(text, position))
            position = block.end + 1
        elif token == "}":
            if knobs is None:
                raise build_error(text, position, "this } has no matching {")
            yield knobs
            knobs = None
        elif token.lstrip(" \t").startswith("#"):
            continue
        elif knobs is None:
            yield token
        else:
            knobs.append(unquote_word(token))
    if knobs is not None:
        raise _build_unclosed_error(text, open_position)


def _build_unclosed_error(text: str, position: int) -> InputError:
    return build_error(text, position, "this { is never closed; the text may be truncated")


def _find_block(text: str, start: int) -> Block:
    depth = 1
    for match in _BRACE.finditer(text, start):
        if match[0] == "{":
            depth += 1
            if depth > _MAX_DEPTH:
                raise build_error(text, match.start(), DEPTH_MESSAGE)
        elif match[0] == "}":
            depth -= 1
            if not depth:
                return Block(start, match.start())
    raise _build_unclosed_error(text, start)


def parse_tree(text: str, block: Block) -> Tree:
    current: Tree = []
    parents = []
    for match in _TOKEN.finditer(text, *block):
        token = match[0]
        if token == "{":
            parents.append(current)
            current.append(current := [])
        elif token != "}":
            current.append(unquote_word(token) if token[0] == '"' or "\\" in token else token)
        elif parents:
            current = parents.pop()
        if len(parents) > _MAX_DEPTH:
            raise build_error(text, match.start(), DEPTH_MESSAGE)
    if parents:
        raise build_error(text, block.start, "the quotes and braces of this knob do not match")
    return current


def unquote_word(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] == '"':
        word = word[1:-1]
    return _ESCAPE.sub(lambda match: " " if match[1] in "nt" else match[1], word)


def quote_word(text: str) -> str:
    """Return `text` as one literal Tcl word, with command and variable substitution escaped."""
    if re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        return text
    return '"' + re.sub(r'([\\"$\[\]{}])', r"\\\1", text) + '"'
