"""Hosts run the plug-ins with their own Python, which is older than the engine's.

$UNWIRE_NUKE_PYTHONS is a PATH-style list of interpreters: 3.7 for Nuke 13, and 3.11 with PySide6 6.5 for Nuke 16.
"""

import ast
import os
import subprocess
from pathlib import Path

import pytest

from tests.shots import FIRST_FRAME, assert_cli_succeeds, make_shot
from unwire.client.bundle import list_host_files
from unwire_nuke import bundle

PYTHONS = list(filter(None, os.environ.get("UNWIRE_NUKE_PYTHONS", "").split(os.pathsep)))


@pytest.mark.parametrize(("package", "minor"), [("unwire_nuke", 7), ("unwire_ui", 11), ("unwire_blender", 11)])
def test_syntax_is_valid_in_oldest_host_python(package, minor):
    sources = [path for path in list_host_files(package).values() if path.suffix == ".py"]
    assert len(sources) > 20
    for path in sources:
        ast.parse(path.read_bytes(), path, feature_version=(3, minor))


@pytest.mark.parametrize("python", PYTHONS or [None], ids=lambda path: path and Path(path).parents[1].name)
def test_plugin_loads_renders_and_opens_dock(python, tmp_path):
    if python is None:
        pytest.skip("needs a Python like Nuke's; set UNWIRE_NUKE_PYTHONS")
    shot = make_shot(tmp_path / "sh 010 [é] $x", 2)
    shot_path = shot.directory / "shot.unwire"
    assert_cli_succeeds(
        "new",
        shot.get_path("plate"),
        "--matte",
        shot.get_path("matte"),
        "--output",
        shot.get_path("clean"),
        "-o",
        shot_path,
    )
    bundle.build_bundle(tmp_path / "plugin")
    # The engine must not import Nuke's packages.
    (tmp_path / "host").mkdir()
    (tmp_path / "host/numpy.py").write_text("raise ImportError('not the engine\\'s NumPy')")
    environment = {name: value for name, value in os.environ.items() if name != "UNWIRE_PYTHON"}
    environment |= {"PYTHONPATH": str(tmp_path / "host"), "UNWIRE_AUTOSAVE": str(tmp_path / "autosave")}
    script = Path(__file__).with_name("in_old_python.py")
    subprocess.run([python, script, tmp_path / "plugin", shot_path], env=environment, check=True)
    assert shot.compute_hole_psnr(FIRST_FRAME) > shot.compute_hole_psnr(FIRST_FRAME, "plate") + 10
