"""Publishing is atomic, and requires a current, passing QC report."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.qc.factories import HEIGHT, MIDDLE_FRAME, WIDTH, DeliveredShot
from tests.shots import FIRST_FRAME, assert_cli_succeeds, expect_cli_error, make_wire_mask, read_image, write_image
from unwire.publish.gate import PublishRejectedError
from unwire.publish.run import publish_shot, publish_steps
from unwire.shot import load


@pytest.fixture
def shot(tmp_path):
    shot = DeliveredShot(tmp_path).save()
    shot.root = tmp_path / "published"
    assert shot.run_qc_on_shot_file() == 0
    return shot


def get_publish_arguments(shot, *options):
    return "publish", shot.file, "--to", shot.root, *options


def list_names(directory):
    return sorted(path.name for path in directory.iterdir()) if directory.exists() else []


def verify_manifest(version):
    """Assert that the manifest lists exactly the files of `version`, and return it."""
    manifest = json.loads((version / "manifest.json").read_text())
    files = {path.relative_to(version).as_posix(): path.read_bytes() for path in version.rglob("*") if path.is_file()}
    del files["manifest.json"]
    listed = {entry["path"]: (entry["bytes"], entry["sha256"]) for entry in manifest["files"]}
    assert listed == {name: (len(data), hashlib.sha256(data).hexdigest()) for name, data in files.items()}
    assert manifest["version"] == version.name == json.loads(files["qc/qc.json"])["published"]
    return manifest


def test_version_contains_result_mattes_shot_report_and_manifest(shot, capfd):
    assert_cli_succeeds("render", shot.file, "--overwrite")
    shot.run_qc_on_shot_file()
    assert_cli_succeeds(*get_publish_arguments(shot))
    version = shot.root / "v001"
    assert capfd.readouterr().out.splitlines()[-1] == str(version)
    manifest = verify_manifest(version)
    assert len(manifest["files"]) == 9 and manifest["frames"] == "1001-1003"
    assert manifest["settings"]["quality"] == "final" and "numpy" in manifest["software"]
    (origin,) = manifest["origins"]
    assert origin["made"] == "rendered" and len(origin["model"]) == 16
    assert (version / f"result/clean.{FIRST_FRAME}.exr").read_bytes() == shot.get_path(
        "clean", FIRST_FRAME
    ).read_bytes()
    assert load(version / manifest["shot"]) == load(shot.file)
    assert json.loads((version / "qc/qc.json").read_text())["result"] == "../result/clean.####.exr"
    assert "data:image/png" in (version / "qc/index.html").read_text("utf-8")


def test_matte_of_an_external_result_covers_all_changed_pixels(shot):
    painted = make_wire_mask(HEIGHT, WIDTH, 74, 18)
    for frame, truth in shot.truth.items():
        write_image(
            shot.get_path("comp", frame), truth * np.where(painted[..., None], 1.002, 1) ** (frame == MIDDLE_FRAME)
        )
    assert shot.run_qc_on_shot_file(shot.get_path("comp")) == 0
    version = publish_shot(shot.file, shot.root)
    assert verify_manifest(version)["origins"][0]["made"] == "external"
    assert np.array_equal(read_image(version / f"matte/matte.{MIDDLE_FRAME}.exr")[..., 0] > 0, painted)
    assert list_names(version / "result")[0] == "comp.1001.exr"


def test_version_number_follows_the_highest_and_versions_are_immutable(shot, capfd):
    (shot.root / "v007").mkdir(parents=True)
    assert_cli_succeeds(*get_publish_arguments(shot))
    assert list_names(shot.root) == ["v007", "v008"] and not list_names(shot.root / "v007")
    report = shot.root / "v008/qc"
    assert "never changes" in expect_cli_error(capfd, "qc", shot.file, "-o", report, "--no-detector", "--overwrite")
    verify_manifest(shot.root / "v008")


def test_blocking_findings_need_a_reason_which_is_recorded(shot, capfd):
    shot.inject_defect("step")
    assert shot.run_qc_on_shot_file() == 1
    assert "1 blocking finding (colour on matte, frame 1002" in expect_cli_error(
        capfd, *get_publish_arguments(shot), exit_code=1
    )
    assert "reason must not be empty" in expect_cli_error(capfd, *get_publish_arguments(shot, "--accept", ""))
    assert not list_names(shot.root)
    assert_cli_succeeds(*get_publish_arguments(shot, "--accept", "Graded down later"))
    (accepted,) = verify_manifest(shot.root / "v001")["accepted"]
    assert (accepted["frame"], accepted["check"], accepted["reason"]) == (MIDDLE_FRAME, "colour", "Graded down later")
    assert accepted["by"] and "Graded down later" in (shot.root / "v001/qc/index.html").read_text("utf-8")


def test_staleness_depends_on_contents_not_timestamps(shot, capfd):
    os.utime(shot.get_path("clean", MIDDLE_FRAME), (2**31 - 1,) * 2)
    assert_cli_succeeds(*get_publish_arguments(shot))
    shot.inject_defect("blur")
    os.utime(shot.get_path("clean", MIDDLE_FRAME), (1, 1))
    assert "frame 1002: QC is older than this frame" in expect_cli_error(
        capfd, *get_publish_arguments(shot, "--accept", "rush"), exit_code=1
    )
    assert list_names(shot.root) == ["v001"]


@pytest.mark.parametrize("name", ["plate", "matte"])
def test_changed_input_invalidates_the_report(shot, capfd, name):
    shutil.copy(shot.get_path(name, FIRST_FRAME), shot.get_path(name, MIDDLE_FRAME))
    assert "QC is older than the shot" in expect_cli_error(capfd, *get_publish_arguments(shot), exit_code=1)


def test_changed_settings_invalidate_the_report(shot, capfd):
    assert_cli_succeeds("render", shot.file, "--overwrite")
    shot.run_qc_on_shot_file()
    shot.file.write_text(shot.file.read_text().replace('"match"', '"off"'))
    assert "QC is older than the shot" in expect_cli_error(capfd, *get_publish_arguments(shot), exit_code=1)


def test_unchecked_or_missing_frame_is_rejected(shot, capfd):
    assert "no QC report" in expect_cli_error(
        capfd, *get_publish_arguments(shot, "--qc", shot.directory / "none"), exit_code=1
    )
    shot.run_qc_on_shot_file("--frames", FIRST_FRAME)
    assert "has not checked frames 1002-1003" in expect_cli_error(capfd, *get_publish_arguments(shot), exit_code=1)
    shot.get_path("clean", MIDDLE_FRAME).unlink()
    shot.run_qc_on_shot_file()
    assert "frame 1002: the frame is missing" in expect_cli_error(
        capfd, *get_publish_arguments(shot, "--accept", "never mind"), exit_code=1
    )


def test_a_frame_written_during_the_copy_is_not_published(shot):
    steps = publish_steps(shot.file, shot.root)
    next(steps)
    shot.inject_defect("blur")
    with pytest.raises(PublishRejectedError, match="older than this frame"):
        list(steps)
    assert not list_names(shot.root)


def test_a_full_disk_leaves_nothing(shot, capfd, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in expect_cli_error(capfd, *get_publish_arguments(shot), exit_code=3)
    assert not list_names(shot.root)


def test_version_number_conflict_retries_with_the_next(shot, monkeypatch):
    rename = Path.rename

    def publish_then_rename(path, target):
        monkeypatch.setattr(Path, "rename", rename)
        publish_shot(shot.file, shot.root)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", publish_then_rename)
    assert publish_shot(shot.file, shot.root).name == "v002"
    assert [verify_manifest(shot.root / name)["version"] for name in list_names(shot.root)] == ["v001", "v002"]


def test_concurrent_publishers_get_distinct_versions(shot):
    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(lambda _: publish_shot(shot.file, shot.root), range(6)))
    assert sorted(verify_manifest(version)["version"] for version in versions) == list_names(shot.root)
    assert len(set(versions)) == 6


# Child N exits without cleanup at its Nth file system operation.
KILL_SCRIPT = """
import itertools, os, sys
from pathlib import Path
from unwire.publish.run import publish_shot

shot, root = sys.argv[1:]
for point in itertools.count():
    if not (child := os.fork()):
        remaining = itertools.count(point, -1)

        def exit_on_file_event(event, arguments):
            is_file_event = event in ("open", "os.mkdir", "os.rename", "os.remove")
            if is_file_event and root in str(arguments[0]) and not next(remaining):
                os._exit(9)

        sys.addaudithook(exit_on_file_event)
        publish_shot(shot, Path(root, str(point)))
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != 9:
        sys.exit(code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_kill_at_any_point_leaves_no_partial_version(tmp_path):
    shot = DeliveredShot(tmp_path, 1).save()
    shot.run_qc_on_shot_file()
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, shot.file, tmp_path / "killed"], check=True)
    roots = list((tmp_path / "killed").iterdir())
    versions = [verify_manifest(version) for root in roots for version in root.glob("[!.]*")]
    assert len(roots) > 30 and 1 < len(versions) < 5
    abandoned = next(path for root in roots for path in root.glob(".*") if list_names(path))
    assert publish_shot(shot.file, abandoned.parent).name == "v001" and abandoned.exists()
    for path in (abandoned, *abandoned.iterdir()):
        os.utime(path, (1, 1))
    publish_shot(shot.file, abandoned.parent)
    assert list_names(abandoned.parent) == ["v001", "v002"]
