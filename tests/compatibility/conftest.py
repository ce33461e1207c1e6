import shutil
from pathlib import Path

import pytest


@pytest.fixture
def show(tmp_path, monkeypatch):
    """Return a writable copy of golden/, which is also the working directory."""
    directory = shutil.copytree(Path(__file__).parent / "golden", tmp_path / "show")
    monkeypatch.chdir(directory)
    monkeypatch.delenv("OCIO", raising=False)
    return directory
