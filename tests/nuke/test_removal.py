"""The removal knob, and nodes saved by 0.2.0, which lack it."""

import re
from dataclasses import replace

from tests.nuke.compositor import nuke, start_nuke
from unwire.shot import Settings, save
from unwire.shot.settings import REMOVALS
from unwire_nuke import actions, knobs, staleness

NON_DEFAULT_REMOVAL = "wire"


def with_removal(shot, removal):
    return replace(shot, settings=replace(shot.settings, removal=removal))


def test_knob_is_written_to_shot_file(comp):
    comp.reopen_script(gui=False)
    assert tuple(comp.node["removal"]._items) == ("default", *REMOVALS)
    for choice, expected in (*zip(REMOVALS, REMOVALS, strict=True), ("wire", "wire"), ("default", Settings().removal)):
        comp.node["removal"].setValue(choice)
        actions.update(comp.node)
        assert comp.saved_shot.settings.removal == expected


def test_panel_edit_and_undo_set_knob(comp):
    comp.reopen_script(gui=False)
    actions.update(comp.node)
    original = comp.saved_shot
    edited = with_removal(original, NON_DEFAULT_REMOVAL)
    knobs.apply_shot_changes(comp.node, original, edited)
    assert comp.node["removal"].value() == NON_DEFAULT_REMOVAL
    knobs.apply_shot_changes(comp.node, edited, original)
    assert comp.node["removal"].value() == "default"


def test_node_without_knob_stays_up_to_date_and_keeps_shot_file_value(comp):
    assert staleness._get_settings(comp.node) == ["raformer", "final", True, 2, "match", "off", "", ""], "as in 0.2.0"
    comp.node["quality"].setValue("draft")
    comp.press_and_expect_success("render")
    nuke.scriptSave()
    script = comp.directory / "comp.nk"
    script.write_text(re.sub(r"(?m)^ *addUserKnob \{4 removal .*\n", "", script.read_text("utf-8")), "utf-8")
    start_nuke(gui=False)
    nuke.scriptOpen(str(script))
    assert comp.node.knob("removal") is None
    assert comp.can_write()

    edited = with_removal(comp.saved_shot, NON_DEFAULT_REMOVAL)
    knobs.apply_shot_changes(comp.node, comp.saved_shot, edited)
    save(edited, comp.shot_path)
    assert not comp.can_write()
    actions.update(comp.node)
    assert comp.saved_shot.settings.removal == NON_DEFAULT_REMOVAL
