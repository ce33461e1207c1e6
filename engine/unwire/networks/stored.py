"""Reading PyTorch files. Only tensors and plain values are unpickled, so a file cannot run code."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import torch

from unwire.errors import InputError


def read_torch_file(path: Path) -> dict[str, Any]:
    try:
        # Given a path instead of a stream, torch.load may delegate to another loader.
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            saved = torch.load(stream, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read: {error.strerror}", path) from error
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError) as error:
        raise InputError("damaged, or not a PyTorch file of plain tensors", path) from error
    if not isinstance(saved, dict):
        raise InputError("holds no named tensors", path)
    return saved


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    return {
        str(name): value.float() for name, value in read_torch_file(path).items() if isinstance(value, torch.Tensor)
    }
