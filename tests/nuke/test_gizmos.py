"""The gizmo files, the overlays, and the fake Nuke's own validation."""

import html
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.nuke.compositor import FRAMES, nuke, start_nuke
from tests.nuke.fake_nuke import api, pixels, script
from tests.nuke.fake_nuke.knobs import session
from tests.shared import get_shared_path
from tests.shots import FIRST_FRAME, read_image
from unwire.shot import ENGINES, Settings
from unwire_nuke import knobs, overlays, startup


def find_upstream(entry):
    return {entry}.union(*(find_upstream(child) for child in entry.inputs if child))


def parse_group(text):
    """Return a gizmo's single Group and its Output, which must depend on the first Input."""
    (group,) = script.parse(text)
    (output,) = [child for child in group.children if child.kind == "Output"]
    assert any(child.kind == "Input" and not child.get("number") for child in find_upstream(output))
    return group, output


@pytest.mark.parametrize("name", ["LumaDespill", "NST_ChannelControl", "Turbulate", "bm_EdgeMatte"])
def test_parser_accepts_real_gizmos(name):
    text = get_shared_path(f"samples/gizmos/{name}.gizmo").read_text("utf-8")
    assert len(parse_group(text)[0].children) == len(re.findall(r"^(?: \w+|clone \S+) \{$", text, re.MULTILINE))


@pytest.mark.parametrize("name", startup.GIZMOS)
def test_gizmo_is_group_of_builtin_nodes(name):
    text = (api.GIZMOS / f"{name}.gizmo").read_text("ascii")
    group, output = parse_group(text)
    assert group.kind == "Group" and all(
        child in find_upstream(output) or child.kind == "Input" for child in group.children
    )
    assert len({child.get("name") for child in group.children}) == len(group.children)
    # A script declares only the layers that a channel knob names, so no expression may name one.
    assert not re.search(r"expr.*raa\d", text)
    assert set(re.findall(r"from\d (?!rgba)(\S+)", text)) == set(
        " ".join(re.findall(r"add_layer {\w+ (.*)}", text)).split()
    )
    # Loading must run no Tcl other than stack commands.
    assert not re.search(r"(?<!\\)[\[$]", re.sub(r"^(set \w+ \[stack 0]|push \$\w+)$", "", text, flags=re.MULTILINE))


@pytest.mark.parametrize(
    ("old", "new"),
    [("end_group", ""), ("set Nplate", "set Nother"), ("inputs 5", "inputs 50"), (" name kept", " kept")],
)
def test_parser_rejects_malformed_text(old, new):
    with pytest.raises(ValueError):
        script.parse((api.GIZMOS / "Unwire.gizmo").read_text().replace(old, new))


def test_knob_defaults_match_engine_defaults():
    start_nuke()
    node = nuke.createNode("Unwire")
    assert knobs.read_settings(node, Settings(grow=9, grain="off", quality="draft")) == Settings()
    assert tuple(node["engine"]._items) == ENGINES and not node["grow"]._enabled


def test_button_reports_missing_plugin(monkeypatch):
    start_nuke(plugin=False)
    monkeypatch.setitem(sys.modules, "unwire_nuke", None)
    nuke.createNode("Unwire")["render"].execute()
    assert session.messages == ["Unwire is not installed on this machine."]


def test_attention_overlay_is_shown_until_repair_changes(comp):
    node = nuke.createNode("UnwireAttention")
    assert "connect this node below an Unwire node" in comp.press_button("render", node)
    node.setInput(0, nuke.nodes.Dot(inputs=[comp.node]))
    node["opacity"].setValue(1)
    comp.press_and_expect_success("render", node)
    hole = comp.shot.holes[FIRST_FRAME]
    assert comp.can_write()
    assert np.allclose(comp.get_pixels(node=node)[hole, :2].sum(axis=1), 1, atol=2e-3)
    planes = pixels.render_node(node.node("overlay_files"), FIRST_FRAME)
    expected_red = planes["rgba.alpha"] * np.clip(planes["error.expected"] / 4 - 1, 0, 1)
    is_opaque = planes["rgba.alpha"] == 1
    assert np.allclose(comp.get_pixels(node=node, show="error")[is_opaque, 0], expected_red[is_opaque], atol=2e-3)
    images = [comp.get_pixels(node=node, show=show).tobytes() for show in node["show"]._items]
    assert len({*images, comp.get_pixels().tobytes()}) == 5
    comp.node["quality"].setValue("draft")
    assert np.array_equal(comp.get_pixels(node=node), comp.get_pixels()) and node["status"].value() == "Out of date"


@pytest.mark.parametrize(("knob", "value"), [("quality", "final"), ("quality", "draft"), ("engine", "dobi")])
def test_attention_shows_rendered_layers_and_marks_missing_layers(comp, knob, value):
    comp.node[knob].setValue(value)
    comp.press_and_expect_success("render", nuke.nodes.UnwireAttention(inputs=[comp.node], name="Attention"))
    layer_count = read_image(next(comp.directory.rglob("attention.1001.exr"))).shape[2] // 2 - 2
    comp.reopen_script(plugin=False)
    node = nuke.toNode("Attention")
    assert node["raa_layer"].value() == "first" and bool(layer_count) == (value != "dobi")
    for index, name in enumerate(node["raa_layer"]._items):
        node["raa_layer"].setValue(name)
        is_visible = not np.array_equal(comp.get_pixels(node=node, show="score"), comp.get_pixels())
        assert is_visible == node.node("present_or_marked")["which"].value() == (index < layer_count)


def test_qc_lists_and_highlights_unrepaired_wire(comp, monkeypatch):
    comp.press_and_expect_success("render")
    for frame in FRAMES:
        source = (
            comp.shot.get_path("plate", frame)
            if frame == 1002
            else comp.saved_shot.output.with_name(f"plate.{frame}.exr")
        )
        comp.shot.get_path("final", frame).write_bytes(source.read_bytes())
    node = nuke.nodes.UnwireQC(inputs=[comp.node])
    comp.press_and_expect_success("run", node)
    assert "block:" not in node["findings"].value() and node["status"].value() == "Up to date on frames 1001-1003"
    red_difference = (comp.get_pixels(node=node) - comp.get_pixels())[..., 0]
    assert red_difference[comp.shot.holes[FIRST_FRAME]].max() > 0 and not red_difference[8:-8, 8:30].any()
    node.setInput(overlays.DELIVERY, nuke.toNode("Roto1"))
    assert "must be a Read" in comp.press_button("run", node) and node["status"].value() == "Out of date"
    node.setInput(overlays.DELIVERY, comp.add_read("final.####.exr"))
    comp.press_and_expect_success("run", node)
    assert "1002, block: " in html.unescape(node["findings"].value())
    assert comp.get_pixels(1002, node)[0, 0].tolist() == [1, 0, 0]
    nuke.frame(1003)
    comp.press_and_expect_success("next", node)
    assert str(nuke.frame()) in node["flagged"].value().split() and nuke.frame() < 1003
    monkeypatch.setattr(overlays.webbrowser, "open", (opened_urls := []).append)
    comp.press_and_expect_success("open_report", node)
    assert opened_urls == [(comp.shot_path.with_suffix(".qc") / "index.html").as_uri()]


def test_fake_nuke_rejects_invalid_calls():
    start_nuke()
    read = nuke.nodes.Read()
    for invalid_call, error in (
        (lambda: nuke.createNode("Reed"), RuntimeError),
        (lambda: read["flie"], NameError),
        (lambda: read["first"].setValue("1"), TypeError),
        (lambda: read["before"].setValue("held"), ValueError),
        (lambda: read["file"].setValue("a [exit]") or read["file"].evaluate(), RuntimeError),
        (lambda: nuke.delete(read) or read.name(), ValueError),
    ):
        with pytest.raises(error):
            invalid_call()
    with ThreadPoolExecutor() as executor, pytest.raises(RuntimeError):
        executor.submit(nuke.message, "hello").result()
    assert session.errors == ["message was called off the main thread"]


def test_fake_nuke_names_exist_in_stubs():
    """mypy also checks the plug-in against these stubs, but not its untyped node and knob calls."""
    stubs = "".join(path.read_text() for path in Path(sysconfig.get_path("purelib"), "nuke-stubs").glob("*.pyi"))
    stub_names = set(re.findall(r"^\s*(?:def |class )?(\w+)[(:]", stubs, re.MULTILINE))
    start_nuke()
    objects = [
        nuke,
        nuke.root(),
        nuke.root()["format"],
        nuke.nodes.Roto()["curves"].rootLayer,
        *nuke.nodes.Read()._knobs.values(),
    ]
    assert {name for instance in objects for name in dir(instance) if name[0] != "_"} <= stub_names
