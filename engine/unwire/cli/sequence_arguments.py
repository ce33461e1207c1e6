"""Reassembling unquoted sequence names that the shell split or expanded."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path

from unwire.plates import name_syntax
from unwire.plates.sequence import IMAGE_SUFFIXES, Sequence


def join_sequence_arguments(arguments: list[str]) -> list[str]:
    """Join ``n.####.exr 1001-1002`` into one argument, and likewise the file names that ``n.*.exr`` expanded to."""
    joined: list[str] = []
    for _, group in itertools.groupby(arguments, key=lambda argument: re.sub(r"-?\d+", "#", argument)):
        for argument in _collapse_frames(list(group)):
            if joined and _is_trailing_range(joined[-1], argument):
                joined[-1] += f" {argument}"
            else:
                joined.append(argument)
    return joined


def _is_image_name(argument: str) -> bool:
    return Path(argument).suffix.lower() in IMAGE_SUFFIXES


def _is_trailing_range(name: str, argument: str) -> bool:
    is_pattern = _is_image_name(name) and name_syntax.parse_pattern(Path(name).name) is not None
    return is_pattern and name_syntax.split_trailing_range(f"{name} {argument}")[0] == name


def _collapse_frames(arguments: list[str]) -> list[str]:
    """Return the sequence's name if `arguments` are two or more of its frames, and otherwise `arguments`."""
    if len(arguments) < 2 or not _is_image_name(arguments[0]) or not os.path.lexists(arguments[0]):
        return arguments
    sequence = replace(Sequence.parse(arguments[0]), typed_frame=None)
    frame_by_path = {sequence.get_path(frame): frame for frame in sequence.list_frames()}
    paths = set(map(Path, arguments))
    if len(paths) < len(arguments) or not paths <= frame_by_path.keys():
        return arguments
    if len(paths) < len(frame_by_path):
        sequence = replace(sequence, frame_range=frozenset(frame_by_path[path] for path in paths))
    return [str(sequence.directory / sequence.format_name())]
