"""Licences, the poll that refreshes the viewer, and Windows' limits."""

import os
import threading
from pathlib import Path

import pytest

from tests.nuke.compositor import FRAMES, nuke, start_nuke
from tests.nuke.fake_nuke import api
from tests.nuke.fake_nuke.knobs import session
from tests.polling import wait_until
from unwire import files
from unwire_nuke import actions, selftest, staleness


@pytest.fixture
def rendered(comp):
    comp.node["quality"].setValue("draft")
    comp.press_and_expect_success("render")
    return comp


@pytest.mark.parametrize("licence", ["nc", "indie"])
def test_limited_licence_visits_no_node_and_is_explained(tmp_path, licence):
    start_nuke(licence=licence)
    for _ in range(20):
        nuke.nodes.Dot()
    nuke.scriptSaveAs(str(tmp_path / "comp.nk"), 1)
    api.process_events()
    assert not session.callbacks and not session.returned_nodes
    (command,) = session.menus.values()
    exec(command, {"nuke": nuke})
    nuke.createNode("Unwire")["render"].execute()
    assert ["a full Nuke licence is needed" in message for message in session.messages] == [True, True]


def test_limited_licence_does_not_write_frames_that_it_cannot_check(rendered):
    rendered.reopen_script(plugin=False, licence="indie")
    assert not rendered.can_write() and "full Nuke licence" in rendered.node["status"].value()
    assert not session.callbacks


@pytest.mark.parametrize("plugin", [True, False])
def test_plate_replaced_on_disk_is_noticed_with_no_change_to_the_script(rendered, plugin, monkeypatch):
    rendered.reopen_script(plugin=plugin)
    assert not rendered.is_striped()
    os.utime(rendered.shot.get_path("plate", FRAMES[0]), (0, 0))
    clock = staleness.time.monotonic
    monkeypatch.setattr(staleness.time, "monotonic", lambda: clock() + 11)
    assert rendered.is_striped() and rendered.node["status"].value() == "Out of date"


def test_poll_runs_only_while_the_gui_has_an_unwire_node():
    for gui in (False, True):
        start_nuke(gui)
        api.process_events()
        assert not session.timers
        nodes = [nuke.createNode("Unwire") for _ in range(2)]
        api.process_events()
        assert len(session.timers) == gui
    for node in nodes:
        nuke.delete(node)
    api.process_events()
    assert not session.timers


def test_real_timer_refreshes_on_the_main_thread(monkeypatch):
    monkeypatch.setattr(staleness, "_MIN_POLL_SECONDS", 0)
    monkeypatch.setattr(threading, "Timer", api.Timer.__base__)
    start_nuke()
    node = nuke.createNode("Unwire")
    wait_until(lambda: node["unwire_shown"].value(), 60, api.process_events)
    nuke.delete(node)
    wait_until(lambda: not staleness._is_polling.is_set(), 60, api.process_events)
    assert not session.errors


def test_submit_stays_within_windows_path_limit_below_a_long_directory(comp, monkeypatch):
    monkeypatch.setenv("PATH", str(comp.directory))
    monkeypatch.delenv("DEADLINE_PATH", raising=False)
    monkeypatch.setattr("unwire.farm.schedulers.deadline.MACOS_PATH_FILE", comp.directory / "absent")
    script_name = "ABC_101_010_0020_comp_main_v012"
    nuke.scriptSaveAs(str(comp.directory / f"{script_name}.nk"), 1)
    comp.node["farm"].setValue("deadline")
    written_paths = []
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: written_paths.extend(paths) or replace(*paths))
    comp.press_and_expect_success("submit")
    shot_path = comp.shot_path
    length = max(len(str(path.relative_to(comp.directory))) for path in (*written_paths, *comp.directory.rglob("*")))
    assert len("x" * 120 + "/") + length < files.WINDOWS_MAX_PATH and shot_path.name.startswith(script_name)
    nuke.scriptSaveAs(str(comp.directory / "v013.nk"), 1)
    comp.press_and_expect_success(actions.update)
    assert comp.shot_path == shot_path


def test_reads_close_their_files_before_a_render_replaces_them(rendered, monkeypatch):
    def replace_unless_open(source, target):
        assert not any(str(target) in paths for paths in open_files), "Windows would reject this"
        return replace(source, target)

    rendered.reopen_script(gui=False)
    node, replace = rendered.node, Path.replace
    rendered.get_pixels(show="patch")
    open_files = [staleness.get_read_node(node, kind)["reload"]._cached for kind in ("repair", "matte")]
    assert all(open_files)
    monkeypatch.setattr(Path, "replace", replace_unless_open)
    node["grow_auto"].setValue(False)
    actions.render(node)
    assert rendered.can_write()


def test_selftest_instructions_give_the_interactive_licence_flag():
    start_nuke()
    with pytest.raises(RuntimeError, match="nuke -ti"):
        selftest.main()
    assert "nuke -ti " in (api.GIZMOS.parent / "docs/nuke.md").read_text("utf-8")
