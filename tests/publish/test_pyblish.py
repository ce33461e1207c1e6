"""The plug-ins, run by the real pyblish."""

import json
import subprocess
import sys
from pathlib import Path

import pyblish.api
import pyblish.util
import pytest

from tests.qc.factories import DeliveredShot
from tests.shots import assert_cli_succeeds


@pytest.fixture
def plugins(capfd):
    assert_cli_succeeds("publish", "--pyblish-path")
    return capfd.readouterr().out.splitlines()[-1]


def test_blocking_finding_fails_validation_without_accept_reason(plugins, tmp_path):
    shot = DeliveredShot(tmp_path, 2).save()
    root = tmp_path / "published"
    shot.inject_defect("step")

    def run_plugins(**data):
        context = pyblish.api.Context()
        discovered = pyblish.api.discover(paths=[plugins])
        context.data.update(currentFile=str(shot.file), unwirePublishRoot=str(root))
        pyblish.util.collect(context, discovered)
        context[0].data.update(data)
        pyblish.util.publish(context, [plugin for plugin in discovered if plugin.order > 0.5])
        return context[0], [str(result["error"]) for result in context.data["results"] if not result["success"]]

    _, (error,) = run_plugins()
    assert "brighter" in error and not root.exists()
    instance, errors = run_plugins(acceptReason="--as briefed é")
    assert not errors and Path(instance.data["publishedDir"]) == root / "shot/v001"
    assert json.loads((root / "shot/v001/manifest.json").read_text())["accepted"][0]["reason"] == "--as briefed é"


def test_two_shots_with_one_file_name_do_not_share_versions(plugins, tmp_path):
    first_file, second_file = (str(DeliveredShot(tmp_path / name, 1).save().file) for name in ("sh010", "sh020"))
    context = pyblish.api.Context()
    context.data.update(unwireShots=[first_file, second_file], unwirePublishRoot=str(tmp_path / "published"))
    pyblish.util.publish(context, pyblish.api.discover(paths=[plugins]))
    (error,) = (str(result["error"]) for result in context.data["results"] if not result["success"])
    assert "another shot with this name" in error and "sh020" in error
    assert [path.name for path in (tmp_path / "published/shot").iterdir()] == ["v001"]


def test_plugins_import_no_engine_dependencies(plugins):
    script = "import sys, pyblish.api; print(len(pyblish.api.discover(paths=sys.argv[1:])), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", script, plugins], text=True).split()
    assert count == "3" and not {"numpy", "cv2", "typer"} & set(modules)
