"""Which changes make a node's frames out of date."""

import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.nuke.compositor import FRAMES, make_wire_script, nuke, start_nuke
from tests.nuke.fake_nuke import api
from tests.nuke.fake_nuke.knobs import session
from tests.shots import FIRST_FRAME, read_image
from unwire.shot import save
from unwire_nuke import host, staleness


def replace_in_knob(knob, old, new):
    assert old in knob.toScript()
    knob.fromScript(knob.toScript().replace(old, new))


def advance_mtime(path):
    os.utime(path, (path.stat().st_atime, path.stat().st_mtime + 5))


@pytest.fixture
def rendered(comp):
    """A rendered comp whose Roto has an expression link to an unconnected Transform."""
    nuke.nodes.Transform(name="Track")["translate"].setValue(46.0)
    replace_in_knob(nuke.toNode("Roto1")["curves"], "{46 -8}", "{{=Track.translate.x 0} -8}")
    comp.node["quality"].setValue("draft")
    comp.press_and_expect_success("render")
    assert comp.can_write()
    nuke.scriptSave()
    return comp


EDITS = {
    "a shape": lambda comp: replace_in_knob(nuke.toNode("Roto1")["curves"], "osw 9", "osw 12"),
    "a shape closed": lambda comp: replace_in_knob(nuke.toNode("Roto1")["curves"], "1056800", "8192"),
    "a track": lambda comp: nuke.toNode("Track")["translate"].setValue(50.0),
    "the Roto disabled": lambda comp: nuke.toNode("Roto1")["disable"].setValue(True),
    "quality": lambda comp: comp.node["quality"].setValue("final"),
    "engine": lambda comp: comp.node["engine"].setValue("dobi"),
    "removal": lambda comp: comp.node["removal"].setValue("wire"),
    "grow": lambda comp: comp.node["grow_auto"].setValue(False),
    "range": lambda comp: comp.node["range"].setValue("custom"),
    "colour space": lambda comp: nuke.toNode("Plate")["colorspace"].setValue("Cineon"),
    "a slip": lambda comp: (
        nuke.toNode("Plate")["frame"].setValue("1") or nuke.toNode("Plate")["frame_mode"].setValue("offset")
    ),
    "other files": lambda comp: replace_in_knob(nuke.toNode("Plate")["file"], "plate.#", "matte.#"),
    "a grade": lambda comp: comp.node.setInput(host.PLATE, nuke.nodes.Multiply(inputs=[nuke.toNode("Plate")])),
    "a holdout": lambda comp: comp.node.setInput(host.HOLDOUT, nuke.toNode("Roto1")),
    "the working space": lambda comp: nuke.root()["workingSpaceLUT"].setValue("ACEScg"),
    "a damaged record": lambda comp: comp.node[staleness.RECORD_KNOB].setValue('{"format":1}'),
    "a newer record": lambda comp: replace_in_knob(comp.node[staleness.RECORD_KNOB], '"format":1', '"format":2'),
}


@pytest.mark.parametrize("plugin", [True, False], ids=["with Unwire", "without Unwire"])
def test_edit_stripes_viewer_and_fails_write(rendered, plugin, monkeypatch):
    for name, edit in EDITS.items():
        for gui in (True, False):
            start_nuke(gui, plugin=plugin)
            with monkeypatch.context() as patch:
                for module in (
                    [] if plugin else [module_name for module_name in sys.modules if module_name.startswith("unwire")]
                ):
                    patch.setitem(sys.modules, module, None)
                nuke.scriptOpen(str(rendered.directory / "comp.nk"))
            assert rendered.can_write(FRAMES[:1]), name
            edit(rendered)
            if gui and name != "other files":
                assert rendered.is_striped(), name
            assert not rendered.can_write(FRAMES[:1]), name


def test_file_changes_are_detected_per_frame(rendered):
    repairs = [rendered.saved_shot.output.with_name(f"plate.{frame}.exr") for frame in FRAMES]
    advance_mtime(repairs[0])
    repairs[2].unlink()
    assert [rendered.can_write([frame]) for frame in FRAMES] == [False, True, False] and rendered.is_striped(FRAMES[2])
    rendered.press_and_expect_success("render")
    next(rendered.directory.rglob("matte/matte.1002.exr")).unlink()
    assert rendered.can_write()
    rendered.node["show"].setValue("patch")
    assert [rendered.can_write([frame]) for frame in FRAMES] == [True, False, True]
    rendered.press_and_expect_success("check")
    assert rendered.can_write()
    shot = rendered.saved_shot
    save(replace(shot, settings=replace(shot.settings, shutter=1)), rendered.shot_path)
    assert not rendered.can_write()
    save(shot, rendered.shot_path)
    assert rendered.can_write()
    advance_mtime(rendered.shot.get_path("plate", FRAMES[2]))
    assert not rendered.can_write(FRAMES[:1])
    rendered.node["watch"].setValue(False)
    assert rendered.can_write()


def test_rerender_shows_new_frames(rendered):
    before = rendered.get_pixels()
    EDITS["a shape"](rendered)
    rendered.press_and_expect_success("render")
    expected = read_image(rendered.saved_shot.output.with_name(f"plate.{FIRST_FRAME}.exr"))
    assert np.array_equal(rendered.get_pixels(), expected) and not np.array_equal(before, expected)


def test_cosmetic_changes_keep_frames_valid(rendered):
    plate = nuke.toNode("Plate")
    roto = nuke.toNode("Roto1")
    plate.setName("Scan")
    plate.setXYpos(5, 7)
    plate["label"].setValue("v2")
    roto.selectOnly()
    replace_in_knob(roto["curves"], "left 512", "left 576")
    roto["toolbox"].setValue("createBezier")
    rendered.node.setInput(host.PLATE, nuke.nodes.Dot(inputs=[plate]))
    rendered.node["grow"].setValue(2)
    rendered.node["farm"].setValue("opencue")
    rendered.node["last"].setValue(7)
    nuke.frame(1002)
    assert rendered.can_write() and not rendered.is_striped()


def test_path_mapping_keeps_frames_valid(rendered, tmp_path):
    shutil.move(rendered.directory, mapped_directory := tmp_path / "mnt" / rendered.directory.name)
    text = (mapped_directory / "comp.nk").read_text("utf-8").replace(str(tmp_path), str(tmp_path / "mnt"))
    start_nuke(gui=False, plugin=False)
    nuke.scriptReadText(text)
    rendered.directory = mapped_directory
    assert rendered.can_write()


def test_saved_state_applies_without_callbacks(rendered):
    before = rendered.get_pixels()
    for edit, expected_valid in ((lambda comp: None, True), (EDITS["a shape"], False)):
        edit(rendered)
        rendered.reopen_script(plugin=False)
        callbacks = session.callbacks
        session.callbacks = []
        assert (rendered.can_write(), np.array_equal(rendered.get_pixels(), before)) == (expected_valid, expected_valid)
        session.callbacks = callbacks


def test_frames_outside_range_pass_only_with_pass_outside(comp):
    for name, value in (
        ("range", "custom"),
        ("first", FIRST_FRAME + 1),
        ("last", FIRST_FRAME + 2),
        ("quality", "draft"),
    ):
        comp.node[name].setValue(value)
    comp.press_and_expect_success("render")
    assert comp.can_write(FRAMES[1:]) and comp.is_striped() and not comp.can_write()
    comp.node["pass_outside"].setValue(True)
    assert comp.can_write() and np.array_equal(comp.get_pixels(), comp.shot.read("plate", FIRST_FRAME))
    assert not comp.get_pixels(show="patch", channels=4).any()
    comp.node["grow_auto"].setValue(False)
    assert comp.can_write(FRAMES[:1]) and not comp.can_write()


def test_staleness_propagates_downstream_into_group(rendered):
    group = nuke.nodes.Group(inputs=[rendered.node])
    with group:
        plate = nuke.nodes.Input()
        inner_node = nuke.nodes.Unwire(inputs=[plate, rendered.add_roto(make_wire_script(x=70))], quality="draft")
        nuke.nodes.Output(inputs=[inner_node])
    rendered.press_and_expect_success("render", inner_node)
    assert rendered.can_write(node=group)
    EDITS["a track"](rendered)
    api.process_events()
    assert inner_node["status"].value() == "Out of date"
    assert "cannot render the plate input" in rendered.press_button("render", inner_node)


@pytest.mark.parametrize(
    "expression",
    [
        "root.gain",
        "parent.parent.gain",
        "[python nuke.root()['gain'].value()]",
        "[getenv SHOT_GAIN]",
        "$env(SHOT_GAIN)",
        "[python os.environ.get('SHOT_GAIN')]",
        "root.Controls.Gain.value",
        "parent.parent.Controls.Gain.value",
    ],
)
def test_input_hash_covers_values_referenced_outside_the_group(comp, monkeypatch, expression):
    nuke.root()._load([("addUserKnob", ["7", "gain"])])
    monkeypatch.setenv("SHOT_GAIN", "1")
    with nuke.nodes.Group(name="Controls"):
        gain = nuke.nodes.Multiply(name="Gain")
    with nuke.nodes.Group(inputs=[nuke.toNode("Plate")]) as group:
        grade = nuke.nodes.Multiply(inputs=[nuke.nodes.Input()])
        nuke.nodes.Output(inputs=[grade])
    comp.node.setInput(host.PLATE, group)

    def hash_with_gain(value):
        nuke.root()["gain"].setValue(value)
        monkeypatch.setenv("SHOT_GAIN", str(value))
        gain["value"].setValue(value)
        return staleness.hash_inputs(comp.node)

    assert hash_with_gain(1) == hash_with_gain(2)
    grade["value"].setExpression(expression)
    assert hash_with_gain(1) == hash_with_gain(1) != hash_with_gain(2)
