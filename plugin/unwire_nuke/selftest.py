"""Verifies the plug-in's assumptions about Nuke, in real Nuke.

Run it with `nuke -ti UnwirePlugin/selftest.py`, or with `-t` to use a render licence instead of an interactive one.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

import nuke

from unwire.shot import load
from unwire_nuke import actions, host, knobs, overlays, reads, staleness, startup

WIDTH, HEIGHT, FILE_FRAMES, OFFSET = 160, 96, range(1, 4), 1000
FRAMES = range(FILE_FRAMES[0] + OFFSET, FILE_FRAMES[-1] + OFFSET + 1)
RGB = ("rgba.red", "rgba.green", "rgba.blue")
# A vertical open spline, 8 pixels wide. Its layer is keyframed, as is its width, and its points follow an expression.
ROTO_SCRIPT = """Roto {
 inputs 0
 output alpha
 cliptype none
 curves {{{v x3f99999a}
  {f 0}
  {n
   {layer Root
    {f 512}
    {t 0 0}
    {a}
    {layer moving
     {f 512}
     {t 0 0 0 {{1001 0} {1003 20}}}
     {a}
     {curvegroup wire 1049088 bezier
      {{cc {f 1056800} {p {} {{=Guide.translate.x 0} -10} {} {} {{=Guide.translate.x 0} 110} {}}} idem}
      {t 0 0}
      {a osbe 0 osee 0 osw {{1001 8} {1003 8}} osf 0}}}}}}}
 name Wire
}
"""

CHECKS: list[Callable[[ScriptFixture], None]] = []


class CheckError(Exception):
    pass


def register_check(function: Callable[[ScriptFixture], None]) -> Callable[[ScriptFixture], None]:
    CHECKS.append(function)
    return function


def assert_true(condition: object, message: str) -> None:
    if not condition:
        raise CheckError(message)


def get_wire_x(frame: int) -> int:
    return 60 + 10 * (frame - FRAMES[0])


class ScriptFixture:
    """The Nuke script that the checks build incrementally, in order."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def __getitem__(self, name: str) -> Any:
        node = nuke.toNode(name)
        assert_true(node is not None, f"an earlier check failed to create {name}")
        return node

    def add_node(self, node_class: str, name: str, *inputs: Any, **values: Any) -> Any:
        for selected_node in nuke.selectedNodes():
            selected_node.setSelected(False)
        node = nuke.createNode(node_class, inpanel=False)
        node.setName(name)
        for index, source in enumerate(inputs):
            node.setInput(index, source)
        for knob, value in values.items():
            node[knob].setValue(value)
        return node

    def run_write(self, node: Any, name: str = "comp", frames: range = FRAMES) -> str:
        """Write `frames` of `node`, and return Nuke's error message, or "" on success."""
        write = self.add_node("Write", "Out", node, file_type="exr")
        (self.directory / name).mkdir(exist_ok=True)
        host.set_path(write["file"], self.directory / name / f"{name}.####.exr")
        try:
            nuke.execute(write, frames[0], frames[-1])
        except RuntimeError as error:
            return str(error) or "an error"
        finally:
            nuke.delete(write)
        return ""

    def sample_row(self, name: str, channel: str = RGB[0], frame: int = FRAMES[1]) -> list[float]:
        return [self[name].sample(channel, x + 0.5, HEIGHT // 2 + 0.5, 1, 1, frame) for x in range(WIDTH)]

    def sample_output(self, output: str, channel: str = RGB[0]) -> list[float]:
        self["Repair"]["show"].setValue(output)
        row = self.sample_row("Repair", channel)
        self["Repair"]["show"].setValue("repair")
        return row


@register_check
def check_licence_is_full(script: ScriptFixture) -> None:
    environment: Any = nuke.env
    assert_true(not (environment["nc"] or environment["indie"]), staleness.LICENCE_MESSAGE)


@register_check
def check_gizmos_load_as_groups(script: ScriptFixture) -> None:
    for name in startup.GIZMOS:
        node = script.add_node(name, "Probe")
        assert_true(node.Class() == "Group" and node.node("Output1") is not None, f"{name} is not a complete Group")
        nuke.delete(node)


@register_check
def check_tcl_in_paths_is_escaped(script: ScriptFixture) -> None:
    nuke.addFormat(f"{WIDTH} {HEIGHT} 1 unwire_test")
    nuke.root()["format"].setValue("unwire_test")
    rgb = f"abs(x+0.5-({get_wire_x(FRAMES[0])}+10*(frame-{FILE_FRAMES[0]})))<3 ? 0.9 : 0.2+0.05*sin(x/5)*cos(y/7)"
    scene = script.add_node(
        "Expression", "Scene", script.add_node("Constant", "Black"), expr0=rgb, expr1=rgb, expr2=rgb
    )
    assert_true(not script.run_write(scene, "plate", FILE_FRAMES), "the Write failed")
    assert_true((script.directory / "plate" / "plate.0001.exr").is_file(), "plate.0001.exr is missing")


@register_check
def check_read_reports_files_and_colourspace(script: ScriptFixture) -> None:
    read = script.add_node(
        "Read", "Plate", first=FILE_FRAMES[0], last=FILE_FRAMES[-1], frame_mode="start at", frame=str(FRAMES[0])
    )
    host.set_path(read["file"], script.directory / "plate" / "plate.####.exr")
    assert_true((read.firstFrame(), read.lastFrame()) == (FRAMES[0], FRAMES[-1]), "its range ignores its offset")
    sequence = reads.get_disk_sequence(read, FRAMES)
    assert_true(sequence == (script.directory / "plate" / "plate.####.exr", OFFSET), f"found {sequence}")
    assert_true("default" not in host.get_colourspace(read), f"its colour space is {host.get_colourspace(read)}")


@register_check
def check_write_fails_before_first_render(script: ScriptFixture) -> None:
    script.add_node("Transform", "Guide")["translate"].setValue(get_wire_x(FRAMES[0]), 0)
    nuke.scriptReadText(ROTO_SCRIPT)
    node = script.add_node(
        "Unwire", "Repair", script["Plate"], script["Wire"], quality="draft", grow_auto=False, grow=0
    )
    nuke.scriptSaveAs((script.directory.parent / "test.nk").as_posix(), 1)
    host.set_path(node["folder"], script.directory / "work")
    assert_true("not rendered" in script.run_write(node), "the Write did not fail with the node's message")


@register_check
def check_engine_renders_live_shapes(script: ScriptFixture) -> None:
    actions.render(script["Repair"])
    assert_true(not (script.directory / "work" / "inputs").exists(), "an input had to be pre-rendered")
    assert_true(
        not script.run_write(script["Repair"]), f"the Write fails; the node says {script['Repair']['status'].value()}"
    )
    for frame in FRAMES:
        assert_true(
            script.sample_row("Plate", frame=frame)[get_wire_x(frame)] > 0.8, "the plate's wire is at the wrong x"
        )
        assert_true(max(script.sample_row("Repair", frame=frame)) < 0.5, f"the wire shows on frame {frame}")


@register_check
def check_open_spline_width_is_full_width(script: ScriptFixture) -> None:
    row = script.sample_row("Wire", "rgba.alpha")
    wire_x = get_wire_x(FRAMES[1])
    assert_true(abs(sum(row) - 8) < 1.5 and row[wire_x] > 0.9, f"a width of 8 covers {sum(row):.1f} pixels")


@register_check
def check_outputs_are_consistent(script: ScriptFixture) -> None:
    plate, repair, patch, matte = (script.sample_output(show) for show in ("source", "repair", "patch", "matte"))
    assert_true(
        0 < sum(matte) < WIDTH / 4 and matte == script.sample_output("patch", "rgba.alpha"), "the matte is wrong"
    )
    for source, result, patch_value, alpha, difference in zip(
        plate, repair, patch, matte, script.sample_output("difference")
    ):
        assert_true(alpha or source == result, "the repair differs from the plate outside the matte")
        assert_true(
            abs(patch_value + source * (1 - alpha) - result) < 1e-5, "the patch over the plate is not the repair"
        )
        assert_true(abs(difference - abs(source - result)) < 1e-5, "the difference is wrong")


@register_check
def check_frames_that_nuke_has_read_are_replaced(script: ScriptFixture) -> None:
    """Windows cannot replace a file that a Read has open."""
    node = script["Repair"]
    narrow_width = sum(script.sample_output("matte"))
    script.sample_row("Repair")
    node["grow"].setValue(4)
    actions.render(node)
    assert_true(sum(script.sample_output("matte")) > narrow_width + 4, "Nuke still shows the previous frames")


@register_check
def check_override_restores_region_and_frames(script: ScriptFixture) -> None:
    node = script["Repair"]
    override = script.add_node("UnwireOverride", "Restore", script["Wire"], restore=True, frames=str(FRAMES[1]))
    node.setInput(host.MODIFIERS, override)
    try:
        actions.render(node)
        has_wire = [max(script.sample_row("Repair", frame=frame)) > 0.8 for frame in FRAMES]
        assert_true(has_wire == [False, True, False], f"the wire shows as {has_wire}")
        override["frames"].setValue(str(FRAMES[0]))
        assert_true(not staleness.matches_record(node), "a change to the override does not count as an edit")
    finally:
        node.setInput(host.MODIFIERS, None)


@register_check
def check_overlays_are_visible(script: ScriptFixture) -> None:
    for name, action in (("UnwireAttention", overlays.attention), ("UnwireQC", overlays.check)):
        node = script.add_node(name, name + "Test", script["Repair"])
        action(node)
        assert_true(node["has_overlay"].getValueAt(FRAMES[1]) and not script.run_write(node), f"{name} has no overlay")
    assert_true(script.sample_row("UnwireAttentionTest") != script.sample_row("Repair"), "the attention does not show")
    attention = script["UnwireAttentionTest"]
    attention["show"].setValue("score")
    assert_true(attention["raa_layers"].value(), "the maps' layers were not found")
    assert_true(
        script.sample_row("UnwireAttentionTest") != script.sample_row("Repair"), "the first layer's scores do not show"
    )
    attention["raa_layer"].setValue("fourth")
    assert_true(not script.run_write(attention), "a layer that the model lacks is an error")


@register_check
def check_view_changes_keep_frames_valid(script: ScriptFixture) -> None:
    node = script["Repair"]
    for enabled, frame in ((True, FRAMES[-1]), (False, FRAMES[0])):
        nuke.root().setProxy(enabled)
        nuke.frame(frame)
        script["Wire"].setSelected(enabled)
        script["Wire"]["curves"].toElement("moving/wire").locked = enabled
        assert_true(staleness.matches_record(node), "proxy mode, the frame or a locked shape counts as an edit")


@register_check
def check_reopened_script_is_valid_and_monitored(script: ScriptFixture) -> None:
    nuke.scriptSave()
    nuke.scriptClear()
    del vars(sys)["unwire_guard"]
    nuke.scriptOpen((script.directory.parent / "test.nk").as_posix())
    assert_true(hasattr(sys, "unwire_guard"), "the node's embedded staleness check did not run")
    assert_true(not script.run_write(script["Repair"]), "saving counts as an edit")


@register_check
def check_write_fails_after_shapes_move(script: ScriptFixture) -> None:
    script["Guide"]["translate"].setValue(get_wire_x(FRAMES[0]) + 5, 0)
    error = script.run_write(script["Repair"])
    script["Guide"]["translate"].setValue(get_wire_x(FRAMES[0]), 0)
    assert_true(error, "the Write accepted frames that are out of date")
    assert_true(not script.run_write(script["Repair"]), "moving the shapes back did not revalidate the frames")


@register_check
def check_pre_render_is_exact_in_proxy_mode(script: ScriptFixture) -> None:
    node = script["Repair"]
    node.setInput(host.PLATE, script.add_node("Multiply", "Graded", script["Plate"], value=1.37))
    node.setInput(host.WIRES, script.add_node("Multiply", "Faded", script["Wire"], value=0.9))
    nuke.root().setProxy(True)
    try:
        actions.render(node)
    finally:
        nuke.root().setProxy(False)
    assert_true(
        script.sample_row("Repair")[:20] == script.sample_row("Graded")[:20], "the pre-render changed the plate"
    )
    assert_true(max(script.sample_row("Repair")) < 0.7, "the wire shows")


@register_check
def check_wires_round_trip_through_roto(script: ScriptFixture) -> None:
    node = script["Repair"]
    node.setInput(host.PLATE, script["Plate"])
    node.setInput(host.WIRES, script["Wire"])
    actions.update(node)
    node.setInput(host.WIRES, None)
    actions.send_to_roto(node)
    actual_row = script.sample_row(node.input(host.WIRES).name(), "rgba.alpha")
    expected_row = script.sample_row("Wire", "rgba.alpha")
    assert_true(
        max(abs(actual - expected) for actual, expected in zip(actual_row, expected_row)) < 0.1, "the mattes differ"
    )


@register_check
def check_ocio_config_is_hashed_and_defines_roles(script: ScriptFixture) -> None:
    node, root = script["Repair"], nuke.root()
    node.setInput(host.WIRES, script["Wire"])
    is_fixed = bool(os.environ.get("OCIO"))
    root["colorManagement"].setValue("OCIO")
    hashes = set()
    configs: Any = root["OCIO_config"]
    for name in [configs.value()] if is_fixed else [name for name in configs.values() if name != "custom"][:2]:
        configs.setValue(name)
        config = staleness.get_ocio_config()
        assert_true("://" in config or Path(config).is_file(), f"the config {name} is not at {config}")
        hashes.add(staleness.hash_inputs(node))
    assert_true(is_fixed or len(hashes) == 2, "changing the OCIO config does not count as an edit")
    for role in ("scene_linear",) if is_fixed else ("scene_linear", "matte_paint"):
        script["Plate"]["colorspace"].setValue(role)
        actions.update(node)
        shot_path = knobs.get_shot_path(node)
        assert shot_path
        shot = load(shot_path)
        assert_true(shot.plate.parent.parent == script.directory, f"a plate in {role} had to be pre-rendered")
        assert_true(shot.colourspace != role, f"the role {role} was not resolved in Nuke's config")


def run_checks() -> list[str]:
    """Run all checks, print a line for each, and return the failure lines. This clears the open script."""
    failures = []
    with tempfile.TemporaryDirectory() as temp_directory:
        script = ScriptFixture(Path(temp_directory).resolve() / "shot [1] $a \N{LATIN SMALL LETTER E WITH ACUTE}")
        script.directory.mkdir()
        for check in CHECKS:
            name = check.__name__.partition("_")[2].replace("_", " ")
            try:
                check(script)
                nuke.tprint(f"ok      {name}")
            except Exception as error:
                failures.append(f"FAILED  {name}: {error if isinstance(error, CheckError) else ascii(error)}")
                nuke.tprint(failures[-1])
        nuke.scriptClear()
    return failures


def main() -> None:
    if nuke.GUI:
        raise RuntimeError(
            "the self-test would clear this script; run it with `nuke -ti`, or `nuke -t` on a render licence"
        )
    failures = run_checks()
    nuke.tprint(f"{len(CHECKS) - len(failures)} of {len(CHECKS)} checks passed in Nuke {nuke.NUKE_VERSION_STRING}")
    sys.exit(1 if failures else 0)
