"""Writes under the conditions of Windows and of network drives, which are simulated."""

import errno
import os
from pathlib import Path

import pytest

from tests.shots import FIRST_FRAME, assert_cli_succeeds, expect_cli_error, make_shot
from unwire import files
from unwire.errors import InputError, MachineError


@pytest.fixture
def locks(monkeypatch):
    """Simulate Windows. A rename onto a path fails, and calls the next of its callbacks, until there are none left."""
    callbacks = {}
    replace = Path.replace

    def replace_unless_locked(source, target):
        if callbacks.get(target):
            callbacks[target].pop()()
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr(files, "_is_windows", lambda: True)
    monkeypatch.setattr(files, "_LOCK_POLL_SECONDS", 0)
    return callbacks


def test_render_replaces_a_frame_once_a_reader_closes_it(tmp_path, locks):
    shot = make_shot(tmp_path, 1)
    assert_cli_succeeds(*shot.get_render_arguments(), "--grow=0")
    before = shot.read_file_bytes()
    locks[path := shot.get_path("clean", FIRST_FRAME)] = [lambda: None] * 3
    assert_cli_succeeds(*shot.get_render_arguments(), "--grow=3")
    assert shot.read_file_bytes() != before and not locks[path]


def test_file_saved_by_the_program_that_locked_it_is_kept(tmp_path, locks):
    def require_original():
        if path.read_text() != "original":
            raise InputError("changed")

    (path := tmp_path / "frame").write_text("original")
    locks[path] = [lambda: path.write_text("painted")]
    with pytest.raises(InputError), files.require_before_replace(path, require_original):
        files.write_text(path, "rendered")
    assert path.read_text() == "painted" and list(tmp_path.iterdir()) == [path]


def test_permanent_lock_is_reported_and_changes_nothing(tmp_path, locks, monkeypatch):
    monkeypatch.setattr(files, "_LOCK_TIMEOUT_SECONDS", -1)
    (path := tmp_path / "shot.unwire").write_text("old")
    locks[path] = [lambda: None]
    with pytest.raises(MachineError, match="close any program that has the file open"):
        files.write_text(path, "new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_name_of_maximum_length_can_be_written(tmp_path):
    files.write_text(path := tmp_path / ("a" * 255), "text")
    assert path.read_text() == "text"


def test_long_path_error_on_windows_names_the_remedy(tmp_path, locks):
    path = tmp_path / ("a" * 150) / ("b" * 150)
    with pytest.raises(MachineError, match="enable long paths"), files.replace_atomically(path) as temporary_path:
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(temporary_path))


def test_drive_without_inodes_allows_a_rerun_and_still_protects_inputs(tmp_path, monkeypatch, capfd):
    def stat_without_inode(path, **options):
        status = os.stat(path, **options)  # noqa: PTH116
        times = {name: getattr(status, name) for name in ("st_mtime", "st_mtime_ns", "st_ctime_ns")}
        return os.stat_result((status.st_mode, 0, *status[2:]), times)

    shot = make_shot(tmp_path, 1)
    monkeypatch.setattr(Path, "stat", stat_without_inode)
    assert_cli_succeeds(*shot.get_render_arguments())
    assert_cli_succeeds(*shot.get_render_arguments())
    shot.get_path("link", FIRST_FRAME).symlink_to(shot.get_path("plate", FIRST_FRAME))
    assert "is one of the inputs" in expect_cli_error(capfd, *shot.get_render_arguments("link"), "--overwrite")
