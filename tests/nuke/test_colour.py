"""Colour spaces, when Nuke's OCIO config is not the engine's."""

import numpy as np
import pytest

from tests.nuke.compositor import FRAMES, nuke
from tests.nuke.fake_nuke.knobs import CONFIG_DIRECTORY
from unwire.plates.colour import find_encoding
from unwire_nuke import actions, host, staleness


def use_ocio(config_name):
    nuke.root()["colorManagement"].setValue("OCIO")
    nuke.root()["OCIO_config"].setValue(config_name)


def use_custom_config(path, text):
    path.write_text(text)
    use_ocio("custom")
    host.set_path(nuke.root()["customOCIOConfigPath"], path)


@pytest.mark.parametrize("config", ["aces_1.2", "nuke-default", "custom", "$OCIO"])
def test_png_role_is_decoded_as_nuke_decodes_it(comp, config, monkeypatch):
    comp.reopen_script(gui=False)
    comp.write_sequence("scan.####.png", FRAMES, kind="uint8")
    comp.node.setInput(host.PLATE, read := comp.add_read("scan.####.png"))
    if config == "$OCIO":
        monkeypatch.setenv("OCIO", str(CONFIG_DIRECTORY / "aces_1.2.ocio"))
    use_custom_config(comp.directory / "show v2.ocio", (CONFIG_DIRECTORY / "aces_1.2.ocio").read_text())
    use_ocio(config.replace("$OCIO", "custom"))
    assert host.get_colourspace(read) == "matte_paint"
    actions.update(comp.node)
    # The shot file must mean the same on a command line that has no config.
    monkeypatch.delenv("OCIO", raising=False)
    linear_rgb = find_encoding(comp.saved_shot.colourspace).to_linear(np.float32([[0.5] * 3, [1] * 3]))
    assert comp.saved_shot.plate.name == "scan.####.png" and np.allclose(linear_rgb, [[0.214], [1]], atol=0.002)


@pytest.mark.parametrize(
    ("config", "name", "expected"),
    [
        (None, "Cineon", "log"),
        (None, "ShowLog", None),
        (None, "ACEScct", None),
        ("aces_1.2", "scene_linear", "ACES - ACEScg"),
        ("aces_1.2", "texture_paint", "ACES - ACEScc"),
        ("aces_1.2", "ACEScct", None),
        ("custom", "scene_linear", None),
    ],
)
def test_plate_is_pre_rendered_unless_the_engine_has_an_equal_curve(comp, config, name, expected):
    comp.reopen_script(gui=False)
    if config:
        use_ocio(config)
    nuke.toNode("Plate")["colorspace"].setValue(name)
    actions.update(comp.node)
    assert comp.saved_shot.colourspace == (expected or "linear")
    assert (comp.saved_shot.plate == comp.shot.get_path("plate")) == bool(expected)


def test_input_hash_covers_config_contents_not_path(comp, monkeypatch):
    def add_new_hash():
        hashes.append(staleness.hash_inputs(comp.node))
        assert hashes[-1] not in hashes[:-1]

    hashes = []
    add_new_hash()
    nuke.root()["OCIO_config"].setValue("aces_1.2")
    assert staleness.hash_inputs(comp.node) == hashes[0], "nothing uses the config"
    comp.node.setInput(host.PLATE, nuke.nodes.OCIOColorSpace(inputs=[nuke.toNode("Plate")]))
    add_new_hash()
    nuke.root()["OCIO_config"].setValue("nuke-default")
    add_new_hash()
    comp.node.setInput(host.PLATE, nuke.toNode("Plate"))
    for name in ("aces_1.2", "nuke-default"):
        use_ocio(name)
        add_new_hash()
    for text in ("a", "bb"):
        use_custom_config(comp.directory / "show.ocio", text)
        add_new_hash()
    use_custom_config(comp.directory / "on_the_farm.ocio", "bb")
    assert staleness.hash_inputs(comp.node) == hashes[-1]
    monkeypatch.setenv("OCIO", "ocio://default")
    add_new_hash()
