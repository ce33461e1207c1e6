"""Access to sample footage, which is not redistributable and is stored outside the repository."""

import os
from pathlib import Path

import pytest

SHARED_DIRECTORY = Path(os.environ.get("UNWIRE_SHARED", Path(__file__).parents[2] / "shared"))


def get_shared_path(name):
    """Return the path of `name` in the shared directory. Skip the calling test if it does not exist."""
    if not (SHARED_DIRECTORY / name).exists():
        pytest.skip(f"needs {name} from the shared samples; set UNWIRE_SHARED to their directory")
    return SHARED_DIRECTORY / name
