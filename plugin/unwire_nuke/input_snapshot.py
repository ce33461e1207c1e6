"""given.json: what a node last imported into its shot file."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path

from unwire.errors import InputError
from unwire.files import write_text
from unwire.shot import Attachment, CleanPlate, MatteSequence, Override, Wire, paths, schema

FORMAT = 1
_FIELD_TYPES = {
    "holdout": MatteSequence,
    "clean_plates": [CleanPlate],
    "overrides": [Override],
    "attachments": [Attachment],
    **{name: [Wire] for name in ("wires", "sent", "pasted", "removed")},
}


@dataclass(frozen=True)
class InputSnapshot:
    """The values imported from the node's inputs. The last snapshot is the merge base.

    The field names are the JSON keys of given.json.
    """

    offset: int = 0
    """Nuke's frame number minus the shot's."""
    wires: tuple[Wire, ...] = ()
    holdout: MatteSequence | None = None
    clean_plates: tuple[CleanPlate, ...] = ()
    overrides: tuple[Override, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    sent: tuple[Wire, ...] = ()
    """The wires as last exported to a Roto node."""
    pasted: tuple[Wire, ...] = ()
    """`sent`, as imported back from that node before any edit."""
    removed: tuple[Wire, ...] = ()
    """Wires that left the input with settings from the panel, which they regain if they return."""

    @classmethod
    def load(cls, path: Path) -> InputSnapshot:
        if not path.exists():
            return cls()
        try:
            fields = json.loads(path.read_bytes())
            if fields.pop("format") != FORMAT:
                raise InputError("it was written by a newer Unwire; update this installation")
            for name in _FIELD_TYPES.keys() & fields.keys():
                fields[name] = schema.from_json(
                    _FIELD_TYPES[name], fields[name], lambda file: paths.resolve_path(file, path.parent)
                )
            return cls(**fields)
        except (InputError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"cannot be read: {error}", path) from None

    def save(self, path: Path) -> None:
        format_path = functools.partial(paths.format_relative_path, directory=path.parent)
        fields = {name: schema.to_json(value, format_path) for name, value in vars(self).items() if value}
        write_text(path, json.dumps({"format": FORMAT, **fields}))
