"""The documented API keeps the names, parameters and fields of release 0.2.0."""

import json
import re
from pathlib import Path

import pytest

from tests.compatibility.public_api import describe_name
from unwire.errors import InputError, MachineError, UnwireError

RELEASED_API = json.loads((Path(__file__).parent / "golden/api.json").read_text())


@pytest.mark.parametrize("name", RELEASED_API)
def test_name_accepts_released_calls(name):
    if name.startswith("unwire.training"):
        pytest.importorskip("torch")
    expected = RELEASED_API[name]
    actual = describe_name(name)
    assert actual["positional"][: len(expected["positional"])] == expected["positional"]
    assert set(expected["keyword"]) <= {*actual["keyword"], *actual["positional"]}
    assert set(actual["required"]) <= set(expected["required"])
    assert set(expected["members"]) <= set(actual["members"])


@pytest.mark.parametrize(("error_class", "exit_code"), [(InputError, 2), (MachineError, 3)])
def test_errors_keep_their_attributes(error_class, exit_code):
    error = error_class("cause", Path("plate.exr"), 7)
    assert isinstance(error, UnwireError)
    assert (error.cause, Path(error.path), error.frame, error.exit_code) == ("cause", Path("plate.exr"), 7, exit_code)


def test_manual_lists_every_public_name():
    words = set(re.findall(r"\w+", (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")))
    inherited_methods = {"count", "index", "__iter__"}
    assert {re.split("[:.]", name)[-1] for name in RELEASED_API} - inherited_methods <= words
