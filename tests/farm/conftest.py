import pytest

from tests.farm.factories import isolate_from_schedulers


@pytest.fixture(autouse=True)
def client_directory(monkeypatch, tmp_path):
    """The directory for fake scheduler clients. No test can reach a real scheduler."""
    return isolate_from_schedulers(monkeypatch, tmp_path / "home")
