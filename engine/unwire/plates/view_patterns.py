"""Nuke's view tokens in a sequence name: `%V` is the view's name, and `%v` is its first letter."""

import glob
import os
import re
from pathlib import Path

from unwire.errors import InputError
from unwire.plates.name_syntax import VIEW_TOKEN
from unwire.plates.sequence import Sequence

_STEREO_VIEWS = {"l": "left", "r": "right"}
# Private-use characters stand in for the variable fields, so that escaping a path leaves them intact.
_VIEW_FIELD, _INITIAL_FIELD, _FRAME_FIELD = "\ue000", "\ue001", "\ue002"
_FIELD_EXPRESSIONS = {_VIEW_FIELD: r"([^\W\d_]\w*)", _INITIAL_FIELD: r"([^\W\d_])", _FRAME_FIELD: r"(-?\d+)"}


def has_view_token(name: str | os.PathLike[str]) -> bool:
    return bool(VIEW_TOKEN.search(os.fspath(name)))


def substitute_view(name: str | os.PathLike[str], view: str | None) -> Path:
    """`name` with its view tokens replaced by `view`. It is unchanged if it has none, or if `view` is None."""
    if view is None:
        return Path(name)
    if has_view_token(name) and (not view or view.startswith(".") or re.search(r"[/\\\0]", view)):
        raise InputError(f"the view name {view!r} cannot be part of a file name", name)
    return Path(_replace_tokens(name, view, view[:1]))


def list_views(name: str | os.PathLike[str]) -> list[str]:
    """The views for which `name` matches files: left, right, then the others in alphabetical order.

    Returns [] if `name` has no view token, and raises InputError if no view matches. With `%v` alone, l and r are
    reported as left and right.
    """
    if not has_view_token(name):
        return []
    sequence = Sequence.parse(_replace_tokens(name, _VIEW_FIELD, _INITIAL_FIELD))
    template = str(
        sequence.directory / (sequence.name_prefix + (_FRAME_FIELD if sequence.padding else "") + sequence.name_suffix)
    )
    fields = [character for character in template if character in _FIELD_EXPRESSIONS]
    expression = re.compile(re.escape(template).translate(str.maketrans(_FIELD_EXPRESSIONS)))
    wildcard = glob.escape(template).translate(str.maketrans(dict.fromkeys(_FIELD_EXPRESSIONS, "*")))
    views = set()
    for path in glob.iglob(wildcard):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        if match := expression.fullmatch(path):
            values = dict(zip(fields, match.groups(), strict=True))
            views.add(values.get(_VIEW_FIELD) or _STEREO_VIEWS.get(values[_INITIAL_FIELD], values[_INITIAL_FIELD]))
    # w_left_matte.1001.exr matches w_%V.####.exr, but beside w_left.1001.exr it is another sequence, not a view.
    views = {view for view in views if not any(view.startswith(f"{other}_") for other in views)}
    if not views:
        raise InputError("no frames found for any view (%V is a view's name, and %v its first letter)", name)
    return sorted(views, key=lambda view: (view not in _STEREO_VIEWS.values(), view))


def _replace_tokens(name: str | os.PathLike[str], view: str, initial: str) -> str:
    return VIEW_TOKEN.sub(lambda token: view if token[0] == "%V" else initial, os.fspath(name))
