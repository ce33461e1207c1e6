import json
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import make_corner_points, make_points, make_rectangle, make_spline
from unwire.errors import InputError, MachineError
from unwire.shot import (
    Attachment,
    CleanPlate,
    Dab,
    Element,
    FrameRange,
    Holdout,
    Key,
    MatteSequence,
    Override,
    Paint,
    Settings,
    Shape,
    Shot,
    Spline,
    Stroke,
    TrackedKey,
    Wire,
    dumps,
    load,
    loads,
    parse_ranges,
    save,
    schema,
)

MANUAL = Path(__file__).parents[2] / "docs" / "shot-file.md"
VERSION_1 = Path(__file__).with_name("version1.unwire")
CORRECTIONS = Path(__file__).with_name("corrections.unwire")


def make_full_shot(directory):
    tracked = Spline(
        (Key(1001, make_points((0, 0), (50.25, 20), (100, 0)), 0.5, "hold"),),
        (TrackedKey(1002, make_points((0, 1), (100, 1), feather=1.5), 0.75),),
        (FrameRange(1003),),
        "square",
        "square",
    )
    paint = Paint(
        (
            Element(Stroke((Dab(1, 2, 0.5), Dab(3, 4)), 12, 0.25, 0.5), lifetime=FrameRange(1004, 1004)),
            Element(make_spline((0, 0), (9, 9)), erase=True),
        )
    )
    head = Shape((Key(1001, make_corner_points(2, 2, 8, 8), edge=make_corner_points(0, 0, 9, 9)),), inverted=True)
    holdout = Holdout(
        MatteSequence(directory / "roto/hair.####.exr"), Paint((Element(make_rectangle(0, 0, 5, 5, feather=-1)),))
    )
    return Shot(
        plate=directory / "plate/café.####.exr",
        frames=FrameRange(1001, 1010),
        colourspace="ACEScg",
        layer="beauty",
        output=directory.parent / "out/clean.%04d.exr",
        settings=Settings(4, "off", "draft", directory / "show.onnx", 0.25, (1005,)),
        wires=(
            Wire('câble "gauche"', tracked, grow=0, lifetime=FrameRange(last=1002), holdout=holdout),
            Wire("paint", paint, enabled=False),
            Wire("rig", head),
            Wire("matte", MatteSequence(directory / "matte.####.png", "R", -1000)),
        ),
        clean_plates=(CleanPlate(directory / "clean.exr", 1003, FrameRange(1001, 1006)),),
    )


def make_corrected_shot(directory):
    """Return a shot with every key that 0.2.0 lacks."""
    ranges = parse_ranges("start-1002,1005,1008-end")
    corners = make_corner_points(2, 2, 8, 8)
    tracked = Shape((Key(1001, corners),), False, (TrackedKey(1002, corners, 0.9, 0.5, corners),), (FrameRange(1003),))
    region = Paint((Element(tracked, lifetime=ranges),))
    attachment = Attachment(make_rectangle(0, 0, 5, 5), False, ranges)
    return Shot(
        directory / "plate.####.exr",
        wires=(Wire("left", make_spline((0, 0), (9, 9)), lifetime=ranges, attachments=(attachment,)),),
        overrides=(
            Override("face", region, ranges, False, "left", True, 0, "wire", "dobi", 0, 1.5, (1004, 1003)),
            Override("belt", MatteSequence(directory / "belt.####.exr"), grow="auto"),
        ),
    )


def test_stored_corrections_still_open():
    shot = make_corrected_shot(CORRECTIONS.parent.resolve())
    assert load(CORRECTIONS) == shot
    assert dumps(shot, CORRECTIONS.parent) == CORRECTIONS.read_text("utf-8")


def test_one_range_is_stored_as_in_release_0_2_0():
    wire = Wire("a", make_rectangle(0, 0, 5, 5), lifetime=parse_ranges("1-3,4-6"))
    fields = json.loads(dumps(Shot(Path("p.#.exr"), wires=(wire,)), Path()))
    assert fields["wires"][0]["lifetime"] == {"first": 1, "last": 6}
    assert (list(fields), list(fields["wires"][0]["shape"])) == (["unwire", "plate", "settings", "wires"], ["keys"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"texture": 1.5', '"texture": 5', r'overrides\["face"\]: "texture" must be a number from 0 to 4'),
        ('"grain": 0.0', '"grain": "off"', '"grain" must be a number'),
        ('"name": "belt"', '"name": "face"', '2 overrides are named "face"'),
        ('"name": "belt"', '"name": "belt", "paint": {}', '"paint" and "matte" cannot both be given'),
        ('"name": "belt"', '"name": "belt", "frames": []', "a range or a list of at least one"),
        ("[1003, 1004]", "[1003.5]", '"excluded_references" must be an integer'),
        ('"spline"', '"shape"', 'only a "spline" wire can have "attachments"'),
    ],
)
def test_invalid_correction_is_rejected(old, new, message):
    with pytest.raises(InputError, match=message):
        loads(CORRECTIONS.read_text("utf-8").replace(old, new), Path())


def test_save_and_load_round_trip(tmp_path):
    path = tmp_path / "a.unwire"
    save(make_full_shot(tmp_path), path)
    assert load(path) == make_full_shot(tmp_path)
    assert dumps(load(path), tmp_path).encode() == path.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_of_version_1_still_opens():
    assert load(VERSION_1) == make_full_shot(VERSION_1.parent.resolve())


def test_the_manual_shows_a_valid_file_and_names_every_field():
    manual = MANUAL.read_text(encoding="utf-8")
    assert loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1], Path()).wires
    fields = set(re.findall(r'"(\w+)":', VERSION_1.read_text("utf-8") + CORRECTIONS.read_text("utf-8")))
    assert {field for field in fields if f"`{field}`" not in manual} == set()


def test_moving_one_point_changes_one_line(tmp_path):
    texts = [
        dumps(Shot(Path("p.#.exr"), wires=[Wire("a", make_spline((0, 0), (x, 5), (9, 9)))]), tmp_path) for x in (4, 5)
    ]
    assert sum(a != b for a, b in zip(*(text.splitlines() for text in texts), strict=True)) == 1


def test_paths_are_relative_to_a_moved_directory(tmp_path):
    save(make_full_shot(tmp_path / "old/shot"), tmp_path / "old/shot/a.unwire")
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert load(tmp_path / "new/shot/a.unwire") == make_full_shot(tmp_path / "new/shot")


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_paths_resolve_through_symlinks(tmp_path):
    (tmp_path / "deep/down/real").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep/down/real")
    shot = Shot(tmp_path / "plates/p.####.exr")
    save(shot, tmp_path / "link/a.unwire")
    (tmp_path / "latest.unwire").symlink_to(tmp_path / "link/a.unwire")
    assert load(tmp_path / "latest.unwire") == load(tmp_path / "link/a.unwire") == shot
    save(shot, tmp_path / "latest.unwire")
    assert (tmp_path / "latest.unwire").is_symlink()
    assert load(tmp_path / "link/a.unwire") == shot


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (r"..\plates\p.#.exr", "../plates/p.#.exr"),
        (r"Z:\show\p.#.exr", "Z:/show/p.#.exr"),
        (r"\\server\show\p.#.exr", "//server/show/p.#.exr"),
    ],
)
def test_windows_paths_are_normalised(tmp_path, typed, expected):
    shot = loads(json.dumps({"unwire": 1, "plate": typed}), tmp_path)
    assert json.loads(dumps(shot, tmp_path))["plate"] == expected


def test_unescaped_backslashes_are_rejected():
    for typed in (r"plates\tuesday\new.#.exr", r"C:\show\p.#.exr"):
        with pytest.raises(InputError, match="forward slashes"):
            loads(f'{{"unwire": 1, "plate": "{typed}"}}', Path())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\r\n", "\r", " \t\n\n"])
def test_line_ends_and_byte_order_marks_change_nothing(tmp_path, encoding, end):
    (tmp_path / "a.unwire").write_bytes(dumps(make_full_shot(tmp_path), tmp_path).replace("\n", end).encode(encoding))
    assert load(tmp_path / "a.unwire") == make_full_shot(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"unwire": 1', '"unwire": 2', "format 2 by a newer Unwire"),
        ('"unwire": 1', '"unwire": "1"', "the format's version"),
        ('"unwire": 1,', "", "not a shot file"),
        ('"grow": 4', '"grwo": 4', 'settings: unknown field "grwo"; did you mean "grow"'),
        ('"grow": 4', '"grow": 4, "grow": 5', 'settings: "grow" is given twice'),
        ('"grow": 4', '"grow": 65', '"grow" must be an integer from 0 to 64, not 65'),
        ('"grow": 4', '"grow": true', '"grow" must be an integer'),
        ('"grow": 4', '"grow": ' + "9" * 5000, '"grow" must be an integer'),
        ('"grow": 4', '"grow": 4,', r"line \d+, column \d+: not valid JSON"),
        ('"x": 50.25', '"x": NaN', r'gauche.*\.spline\.keys\[frame 1001\]\.points\[1\]: "x" must be a number'),
        ('"x": 50.25', '"x": "50,25"', '"x" must be a number'),
        ('"x": 50.25,', "", r'points\[1\]: "x" is missing'),
        ('"name": "rig"', '"name": "paint"', '2 wires are named "paint"'),
        ('"name": "rig"', '"name": "rig", "paint": {}', '"shape" and "paint" cannot both be given'),
        ('"enabled": false', '"enabled": "false"', "true or false"),
        ('"last": 1010', '"last": 10', "ends before it starts"),
        ('"cuts": [1005]', '"cuts": 1005', "must be a list"),
        ('"ACEScg"', "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_value_is_rejected_with_json_path(tmp_path, old, new, message):
    (tmp_path / "a.unwire").write_bytes(dumps(make_full_shot(tmp_path), tmp_path).replace(old, new).encode())
    with pytest.raises(InputError, match=rf"a\.unwire: .*{message}"):
        load(tmp_path / "a.unwire")


def test_non_utf8_file_is_rejected_with_line_number(tmp_path):
    (tmp_path / "a.unwire").write_bytes(dumps(make_full_shot(tmp_path), tmp_path).encode("cp1252"))
    with pytest.raises(InputError, match="line 3: not UTF-8"):
        load(tmp_path / "a.unwire")


def test_oversized_list_is_rejected_before_parsing_items():
    with pytest.raises(InputError, match=r"wires.*100,000"):
        schema.from_json(Shot, {"plate": "p", "wires": [None] * 100_001}, Path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "a.unwire"
    save(make_full_shot(tmp_path), path)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(MachineError):
        save(Shot(tmp_path / "other.#.exr"), path)
    assert load(path) == make_full_shot(tmp_path)
    assert list(tmp_path.iterdir()) == [path]


def list_containers(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from list_containers(item)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "frame", "name"]), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("path", [VERSION_1, CORRECTIONS], ids=lambda path: path.stem)
@settings(derandomize=True, deadline=None, max_examples=250)
@given(st.integers(0, 10_000), JSON)
def test_fuzzed_value_round_trips_or_is_rejected(path, position, value):
    directory = path.parent
    fields = json.loads(path.read_bytes())
    locations = list(list_containers(fields))
    container, key = locations[position % len(locations)]
    container[key] = value
    try:
        shot = loads(json.dumps(fields), directory)
    except InputError:
        return
    assert loads(dumps(shot, directory), directory) == shot
