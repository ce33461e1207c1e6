"""Release 0.2.0 rejects a shot file that uses a later feature, and never misreads it."""

import io
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.roto.factories import make_rectangle, make_spline
from unwire.shot import (
    Attachment,
    Element,
    FrameRange,
    Override,
    Paint,
    Shot,
    TrackedKey,
    Wire,
    parse_ranges,
    save,
)

RELEASE = "4e67f5b"
SCRIPT = """
import sys, pathlib, unwire.errors, unwire.shot
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        print(unwire.shot.dumps(unwire.shot.load(path), path.parent) == path.read_text())
    except unwire.errors.InputError as error:
        print(error.cause)
"""


def test_release_rejects_each_later_feature_by_name(tmp_path):
    command = ["git", "archive", "--format=zip", f"{RELEASE}:engine"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history, for release 0.2.0")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(tmp_path)
    shape, spline, ranges = make_rectangle(0, 0, 9, 9), make_spline((0, 0), (9, 9)), parse_ranges("1-2,4-5")
    key = TrackedKey(2, shape.keys[0].points, 1)
    wires = {
        "True": Wire("a", Paint((Element(shape), Element(replace(spline, tracked=(key,))))), lifetime=FrameRange(1)),
        '"wires["a"].lifetime" must be an object': Wire("a", shape, lifetime=ranges),
        'elements[0].lifetime" must be an object': Wire("a", Paint((Element(shape, lifetime=ranges),))),
        'unknown field "tracked"': Wire("a", replace(shape, tracked=(key,))),
        'unknown field "lost"': Wire("a", replace(shape, lost=(FrameRange(3),))),
        'unknown field "opacity"': Wire("a", replace(spline, tracked=(replace(key, opacity=0.5),))),
        'unknown field "attachments"': Wire("a", spline, attachments=(Attachment(shape),)),
    }
    shots = {message: Shot(tmp_path / "p.#.exr", wires=(wire,)) for message, wire in wires.items()}
    shots['unknown field "overrides"'] = replace(shots["True"], overrides=(Override("a", restore=True),))
    paths = [tmp_path / f"{index}.unwire" for index in range(len(shots))]
    for shot, path in zip(shots.values(), paths, strict=True):
        save(shot, path)
    command = [sys.executable, "-E", "-S", "-c", SCRIPT, *paths]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    for expected, line in zip(shots, lines, strict=True):
        assert expected in line
