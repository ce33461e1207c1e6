import pytest

from unwire.shot import DOBI, Shot


@pytest.fixture
def only_dobi(monkeypatch):
    """Assign every wire to dobi, so that the default engine's tests also cover it."""
    monkeypatch.setattr(Shot, "engine_of", lambda shot, wire: DOBI)
    monkeypatch.delattr("unwire.render.repair_inputs.Raformer")
