"""Training checkpoints. Loading reads only tensors and plain values, and never runs code."""

from pathlib import Path
from typing import Any

import torch

from unwire.errors import InputError, MachineError
from unwire.files import replace_atomically
from unwire.networks.stored import read_torch_file

FORMAT = 1
_RECIPE_DEFAULTS = {"optimiser": "adamw", "reuse": 1}
"""Defaults for the keys that older checkpoints lack."""


def save(path: Path, recipe: dict[str, Any], state: dict[str, Any]) -> None:
    """`recipe` holds the settings that must be unchanged for the run to resume."""
    with replace_atomically(path) as temporary_path:
        try:
            torch.save({"format": FORMAT, "recipe": recipe, **state}, temporary_path)
        except RuntimeError as error:  # how PyTorch reports a full disk
            raise MachineError(f"cannot write: {error}", path) from error


def load(path: Path, recipe: dict[str, Any] | None = None) -> dict[str, Any]:
    """Raises InputError if the file is damaged, or was saved under another `recipe`."""
    state = read_torch_file(path)
    if "format" not in state:
        raise InputError("not a checkpoint that `unwire train` wrote", path)
    if state["format"] != FORMAT:
        raise InputError(f"checkpoint format {state['format']} needs another version of Unwire", path)
    stored = _RECIPE_DEFAULTS | state["recipe"]
    network = stored.get("network", {})
    if "sfa" in network:
        stored["network"] = {"see_through": False, "strips": False} | network
    elif network.keys() == {"widths"}:
        stored["network"] = {"strips": False} | network
    if changed := [name for name, value in (recipe or {}).items() if stored.get(name) != value]:
        cause = f"this run began with a different {' and '.join(changed)}"
        raise InputError(f"{cause}; repeat its command, or choose another directory", path)
    return state
