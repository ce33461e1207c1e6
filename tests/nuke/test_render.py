"""The buttons of an Unwire node, with the real engine."""

import numpy as np
import pytest

from tests.nuke.compositor import FRAMES, HEIGHT, WIDTH, make_wire_script, nuke, start_nuke
from tests.nuke.fake_nuke.knobs import session
from tests.roto import factories
from tests.shots import FIRST_FRAME, assert_cli_succeeds, read_image
from unwire.errors import InputError
from unwire_nuke import actions, host, selftest


def test_read_and_roto_render_matches_command_line(comp, processes):
    assert comp.is_striped() and not comp.can_write()
    comp.press_and_expect_success("render")
    (comp.directory / "wires.nk").write_text(factories.format_nuke_node(make_wire_script()))
    assert_cli_succeeds(
        "render", comp.shot.get_path("plate"), "--roto", comp.directory / "wires.nk", "-o", comp.shot.get_path("clean")
    )
    assert comp.saved_shot.plate == comp.shot.get_path("plate") and not session.executed
    assert comp.directory in comp.saved_shot.output.parents and all(process.poll() == 0 for process in processes)
    for frame in FRAMES:
        assert np.array_equal(comp.get_pixels(frame), comp.shot.read("clean", frame))
        assert comp.shot.compute_hole_psnr(frame) > 25
    assert comp.can_write() and comp.node["status"].value() == "Up to date on frames 1001-1003"

    assert_cli_succeeds("matte", comp.shot_path, "--grown", "-o", comp.shot.get_path("grown"))
    plate, repair, matte = (comp.shot.read(name, FIRST_FRAME) for name in ("plate", "clean", "grown"))
    assert np.array_equal(comp.get_pixels(show="source"), plate)
    assert np.array_equal(comp.get_pixels(show="matte", channels=4), matte.repeat(4, axis=2))
    assert np.array_equal(comp.get_pixels(show="difference"), np.abs(repair - plate))
    patch = comp.get_pixels(show="patch", channels=4)
    assert np.array_equal(patch, np.dstack([repair * matte, matte]))


def test_cancel_terminates_processes_and_keeps_finished_frames(comp, processes):
    frames = range(FIRST_FRAME, FIRST_FRAME + 60)
    comp.write_sequence("long.####.exr", frames)
    comp.node.setInput(host.PLATE, comp.add_read("long.####.exr", frames=frames))

    def cancel_after_first_frame():
        for bar in session.progress_bars:
            bar.cancelled |= bar.text.startswith("Rendering: ") and bar.percent > 0

    assert not comp.press_button("render", on_poll=cancel_after_first_frame)
    assert len(processes) == 2 and all(process.poll() is not None for process in processes)
    assert "Cancelled" in comp.notes and not session.progress_bars
    assert comp.can_write(frames[:1]) and not comp.can_write(frames[-1:]) and comp.is_striped(frames[-1])
    assert {path.name for path in comp.saved_shot.output.parent.glob(".*")} <= {".unwire-status"}


def test_deleting_node_cancels_task(comp, processes):
    assert not comp.press_button("render", on_poll=lambda: processes and comp.node and nuke.delete(comp.node))
    assert len(processes) == 1 and processes[0].poll() is not None


def test_concurrent_render_is_rejected_and_concurrent_edit_is_detected(comp, processes):
    def edit_and_render_again():
        if processes and comp.node["quality"].value() == "final":
            comp.node["quality"].setValue("draft")
            comp.node["render"].execute()

    assert "Unwire1 is busy" in comp.press_button("render", on_poll=edit_and_render_again)
    assert "changed while the task was running" in comp.notes and not comp.can_write()


def test_offset_log_read_renders_in_proxy_mode(comp):
    for frame in FRAMES:
        comp.shot.get_path("plate", frame).rename(comp.shot.get_path("plate", frame - 1000))
    comp.write_sequence("small.####.exr", (1, 2, 3))
    read = comp.add_read("plate.#.exr", frames=(1, 3), frame_mode="start at", frame="1001", colorspace="Cineon")
    host.set_path(read["proxy"], comp.directory / "small.####.exr")
    comp.node.setInput(host.PLATE, read)
    nuke.root().setProxy(True)
    comp.press_and_expect_success("render")
    assert nuke.root().proxy() and not session.executed
    nuke.root().setProxy(False)
    (comp.directory / "wires.nk").write_text(factories.format_nuke_node(make_wire_script(first=1)))
    options = "--roto", comp.directory / "wires.nk", "--colourspace", "log", "-o", comp.shot.get_path("clean")
    assert_cli_succeeds("render", comp.shot.get_path("plate", "#"), *options)
    for frame in FRAMES:
        assert np.allclose(comp.get_pixels(frame), comp.shot.read("clean", f"{frame - 1000:04d}") ** 3.0, 1e-6, 0)
    # The Read holds its first and last frames, so a retime can request frames outside the range.
    assert comp.can_write(range(FIRST_FRAME - 2, FIRST_FRAME + 6))


def test_other_inputs_are_pre_rendered_once(comp):
    graded = nuke.nodes.Multiply(inputs=[nuke.toNode("Plate")], value=1.37)
    comp.node.setInput(host.PLATE, graded)
    comp.node.setInput(host.WIRES, nuke.nodes.Multiply(inputs=[nuke.toNode("Roto1")], value=0.9))
    comp.node.setInput(host.HOLDOUT, comp.add_roto(factories.format_nuke_square("actor", 0, WIDTH)))
    comp.node.setInput(host.CLEAN_PLATE, nuke.nodes.FrameHold(inputs=[graded], first_frame=FIRST_FRAME + 2))
    inner_nodes = comp.node.nodes()
    session.answers.append("Cancel")
    comp.press_and_expect_success("render")
    assert "Cancelled" in comp.notes and comp.node.nodes() == inner_nodes
    comp.press_and_expect_success("render")
    assert len(session.executed) == 3 * len(FRAMES) + 1 and comp.saved_shot.clean_plates[0].frame == FIRST_FRAME + 2
    changed = (comp.get_pixels() != comp.get_pixels(node=graded)).any(axis=2)
    hole = comp.shot.holes[FIRST_FRAME]
    holdout_rows = slice(HEIGHT - 59, HEIGHT - 41)
    assert changed[30:][hole[30:]].all() and not changed[holdout_rows].any() and not changed[:, :40].any()
    session.executed.clear()
    nuke.toNode("Roto1")["curves"].fromScript(nuke.toNode("Roto1")["curves"].toScript().replace("osw 9", "osw 10"))
    comp.press_and_expect_success("check")
    assert session.executed == [f"roto_or_matte.{frame}.exr" for frame in FRAMES] and not comp.can_write()


def test_existing_files_are_overwritten_only_after_confirmation(comp):
    comp.node.setInput(host.WIRES, comp.add_read("matte.####.exr"))
    comp.write_sequence("painted.####.exr", [FIRST_FRAME])
    host.set_path(comp.node["repair_file"], comp.shot.get_path("painted"))
    before = comp.shot.read_file_bytes("painted")
    session.answers += [False, True]
    assert (
        "[exit] $x" in comp.press_button("render")
        and comp.shot.read_file_bytes("painted") == before
        and not comp.can_write()
    )
    assert "Replace it" in comp.press_button("render") and comp.can_write()
    assert np.array_equal(comp.get_pixels(), read_image(comp.shot.get_path("painted", FIRST_FRAME)))


def test_farm_frames_are_recorded(comp, monkeypatch):
    monkeypatch.setenv("PATH", str(comp.directory))
    monkeypatch.delenv("DEADLINE_PATH", raising=False)
    comp.node.setInput(host.WIRES, comp.add_read("matte.####.exr"))
    comp.node["farm"].setValue("deadline")
    comp.press_and_expect_success("submit")
    assert "Not sent" in comp.notes and list((comp.shot_path.parent / "farm").rglob("*.*")) and not comp.can_write()
    assert_cli_succeeds("render", comp.shot_path, "--frames", "1001-1002")
    comp.press_and_expect_success("check")
    assert comp.can_write(FRAMES[:2]) and not comp.can_write(FRAMES[2:])
    # Without a GUI, the Write's callback records the frames.
    assert_cli_succeeds("render", comp.shot_path)
    comp.reopen_script(gui=False)
    assert comp.can_write()


@pytest.mark.parametrize(
    ("break_setup", "message"),
    [
        (lambda comp: comp.node.setInput(host.PLATE, None), "connect the plate"),
        (lambda comp: comp.node.setInput(host.WIRES, None), "no wire is marked"),
        (lambda comp: comp.node.setInput(host.WIRES, comp.add_roto()), "no wire is marked"),
        (lambda comp: nuke.root()["name"].setValue(""), "save the script first"),
        (lambda comp: session.views.append("right"), "several views"),
        (lambda comp: comp.node["range"].setValue("custom") or comp.node["last"].setValue(7), "ends before it starts"),
        (lambda comp: comp.shot.get_path("plate", 1002).unlink(), "plate.1002.exr: frame 1002"),
        (lambda comp: nuke.root()["name"].setValue(str(comp.directory / "#1" / "a.nk")), "without # or %"),
        (lambda comp: comp.node.setInput(host.CLEAN_PLATE, nuke.toNode("Plate")), 'frame to use in "painted on"'),
    ],
)
def test_invalid_setup_shows_error_message(comp, break_setup, message):
    comp.node.setInput(host.WIRES, comp.add_read("matte.####.exr"))
    break_setup(comp)
    assert message in comp.press_button("render")


def test_pre_render_does_not_overwrite_other_files(comp):
    comp.write_sequence("inputs/plate/plate.####.exr", FRAMES)
    host.set_path(comp.node["folder"], comp.directory)
    comp.node.setInput(host.PLATE, nuke.nodes.Multiply(inputs=[comp.add_read("inputs/plate/plate.####.exr")]))
    assert "would replace these files" in comp.press_button("render") and not session.executed


def test_missing_engine_path_is_reported(comp, processes, monkeypatch):
    monkeypatch.setenv("UNWIRE_PYTHON", str(comp.directory / "python"))
    assert f"{comp.directory / 'python'}: cannot start the engine" in comp.press_button("render")


def test_action_blocks_and_raises_without_gui(comp):
    comp.reopen_script(gui=False, version=13)
    comp.node.setInput(host.PLATE, None)
    with pytest.raises(InputError, match="connect the plate"):
        actions.render(comp.node)


def test_selftest_passes_with_fake_nuke(capsys, in_process):
    """This shows only that the self-test and the fake agree."""
    start_nuke(gui=False, version=13)
    assert selftest.run_checks() == []
    assert capsys.readouterr().out.count("ok  ") == len(selftest.CHECKS) and not session.errors
