import os
import shutil

import pytest

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from tests.ui.driver import FRAMES, SIZE, PanelDriver
from unwire.demo.scene import Scene
from unwire_ui.session.autosave import AUTOSAVE_DIRECTORY_VARIABLE


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    directory = tmp_path_factory.mktemp("footage")
    scene = Scene(*SIZE)
    for frame in FRAMES:
        scene.write(frame, directory / f"plate.{frame}.exr", directory / f"matte.{frame}.exr")
    return directory


@pytest.fixture
def directory(footage, tmp_path):
    """A per-test copy of the footage, in a directory whose name has special characters."""
    return shutil.copytree(footage, tmp_path / "sh 010 [é] $x")


@pytest.fixture
def create_driver(qapp, tmp_path, monkeypatch):
    """Factory for windows that each have a worker, and share an empty autosave directory."""
    monkeypatch.setenv(AUTOSAVE_DIRECTORY_VARIABLE, str(tmp_path / "autosave"))
    drivers = []
    yield lambda *source, **engine_options: drivers.append(PanelDriver(*source, **engine_options)) or drivers[-1]
    for driver in drivers:
        driver.close()


@pytest.fixture(scope="session")
def shared_driver(qapp, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(AUTOSAVE_DIRECTORY_VARIABLE, str(tmp_path_factory.mktemp("autosave")))
        driver = PanelDriver()
    yield driver
    driver.close()


@pytest.fixture
def driver(shared_driver, directory):
    """The shared window, with the plate just opened. It is shared because a worker takes a second to start."""
    shared_driver.reset_and_open(directory / "plate.1001.exr")
    return shared_driver
