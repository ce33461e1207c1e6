from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.cli.sequence_arguments import join_sequence_arguments
from unwire.errors import InputError
from unwire.plates.sequence import Sequence, describe_frames, parse_frames, resolve_name
from unwire.plates.view_patterns import list_views, substitute_view
from unwire.shot import paths

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.parametrize(
    ("typed", "seventh"),
    [
        ("a.####.exr", "a.0007.exr"),
        ("a.%04d.exr", "a.0007.exr"),
        ("a.%d.exr", "a.7.exr"),
        ("a.@@@.exr", "a.007.exr"),
        ("a.$F4.exr", "a.0007.exr"),
        ("a.0012.exr", "a.0007.exr"),
        ("a-0012.exr", "a-0007.exr"),
        ("a.-012.exr", "a.0007.exr"),
        ("a0012.exr", "a0007.exr"),
        ("0012.exr", "0007.exr"),
        ("take#2_v003.####.exr", "take#2_v003.0007.exr"),
        ("a_v002.exr", "a_v002.exr"),
        ("a_v0002.exr", "a_v0002.exr"),
        ("t02.exr", "t02.exr"),
        ("matte@2x.png", "matte@2x.png"),
    ],
)
def test_name_syntaxes(typed, seventh):
    assert Sequence.parse(Path("sh010.1", typed)).get_path(7) == Path("sh010.1", seventh)


def test_list_frames_is_sorted_and_ignores_other_files(tmp_path):
    for name in (
        "a.-02.exr",
        "a.999.exr",
        "a.1000.exr",
        "a.0005.exr",
        "a.12.exr",
        "aa.100.exr",
        "._a.100.exr",
        "a.101.exr.tmp",
    ):
        (tmp_path / name).touch()
    assert Sequence.parse(tmp_path / "a.###.exr").list_frames() == [-2, 999, 1000]


def test_wrong_padding_error_suggests_pattern(tmp_path):
    (tmp_path / "a.000012.exr").touch()
    with pytest.raises(InputError, match=r"did you mean .*a\.######\.exr"):
        Sequence.parse(tmp_path / "a.####.exr").list_frames()


@pytest.mark.parametrize("text", ["1-3,7", " 1 - 3, 7 ", "1\N{EN DASH}3;7", "7 1-3 2,", "1-7x6,2-3"])
def test_range_syntaxes(text):
    assert parse_frames(text) == [1, 2, 3, 7]


def test_describe_frames_truncates_and_accepts_timestamps():
    assert describe_frames([1, 2, 4, 6], 2) == "1-2,4,..."
    assert describe_frames([10**13, 10**13 + 1]) == "10000000000000-10000000000001"


@seeded
@given(st.sets(st.integers(-40, 40), min_size=1))
def test_formatted_range_round_trips(frames):
    assert parse_frames(describe_frames(frames, None)) == sorted(frames)


@seeded
@given(st.text("0123456789-x:, ;a", max_size=12))
def test_any_range_text_parses_or_raises_input_error(text):
    try:
        frames = parse_frames(text)
    except InputError as error:
        assert "range" in str(error)
    else:
        assert frames == sorted(set(frames)) != []


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_file_names(name):
    sequence = Sequence.parse(name)
    return [sequence.get_path(frame).name for frame in sequence.list_frames()]


@pytest.mark.parametrize(
    "name",
    [
        "n.999-1000#.exr",
        "n.0999-1000#.exr",
        "n.999-1000@@@@.exr",
        "n.999-1000####.exr",
        "n.999-1000%04d.exr",
        "n.999,1000#.exr",
        "n.[0999-1000].exr",
        "n.0999-1000.exr",
        "n.####.exr 999-1000",
        "n.%04d.exr (999-1000)",
        "n.%04d.exr [999, 1000]",
        "n.#.exr 999-1000",
        "n.*.exr 999-1000",
    ],
)
def test_range_in_name_selects_frames(tmp_path, name):
    create_files(tmp_path, *(f"n.{frame:04d}.exr" for frame in range(998, 1003)))
    assert list_file_names(tmp_path / name) == ["n.0999.exr", "n.1000.exr"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("c.1001-1002#.exr", "c.0007.exr"),
        ("c.1-9#.exr", "c.0007.exr"),
        ("c.7#.exr", "c.0007.exr"),
        ("c.1-9@.exr", "c.7.exr"),
        ("c.1-9x2#@.exr", "c.00007.exr"),
        ("c.-3-9#.exr", "c.0007.exr"),
        ("c-1-9#.exr", "c-0007.exr"),
        ("c_v002-1-9#.exr", "c_v002-0007.exr"),
        ("c.[001-009].exr", "c.007.exr"),
        ("c.1001-1002.exr", "c.0007.exr"),
        ("c.####.exr 1-9", "c.0007.exr"),
        ("c.*.exr", "c.0007.exr"),
        ("c.????.exr", "c.0007.exr"),
        ("c.#.exr", "c.7.exr"),
        ("c.%010d.exr", "c.0000000007.exr"),
        ("c.@@@@.left.exr", "c.0007.left.exr"),
        ("c.1001.left.exr", "c.0007.left.exr"),
        ("c.2.final.exr", "c.2.final.exr"),
        ("take2#.exr", "take27.exr"),
        ("sh_010####.exr", "sh_0100007.exr"),
        ("50%vignette.####.exr", "50%vignette.0007.exr"),
    ],
)
def test_output_name_without_files(tmp_path, name, expected):
    assert Sequence.parse(tmp_path / name).get_path(7) == tmp_path / expected


@pytest.mark.parametrize("template", ["w.{}.left.exr", "w_{}_left.exr", "w.{}.cam_2.exr", "sh_010.{}.v2.exr"])
def test_frame_number_before_another_field(tmp_path, template):
    names = [template.format(frame) for frame in (1001, 1002)]
    create_files(tmp_path, *names, "w.1001.right.exr", "w.1001.cam_1.exr")
    assert list_file_names(tmp_path / names[0]) == names


def test_shot_number_is_not_a_frame_number(tmp_path):
    create_files(tmp_path, "sh_010_matte.exr", "sh_020_matte.exr")
    assert Sequence.parse(tmp_path / "sh_010_matte.exr").is_still


@pytest.mark.parametrize("negative", ["-001", "-0001"])
@pytest.mark.parametrize("name", ["n.####.exr", "n.%04d.exr", "n.0001.exr", "n.{}.exr", "n.-1-1#.exr", "n.*.exr", ""])
def test_negative_frames_in_both_padding_conventions(tmp_path, negative, name):
    names = [f"n.{negative}.exr", "n.0000.exr", "n.0001.exr"]
    create_files(tmp_path, *names)
    assert list_file_names(tmp_path / name.format(negative)) == names


def test_single_hash_matches_four_digit_padding(tmp_path):
    create_files(tmp_path, "n.0999.exr", "n.1000.exr")
    assert Sequence.parse(tmp_path / "n.#.exr").list_frames() == [999, 1000]


@pytest.mark.parametrize("name", ["n.9#.exr", "n.9@@@@.exr", "n.9####.exr"])
def test_single_frame_range(tmp_path, name):
    create_files(tmp_path, "n.0009.exr", "n.0010.exr")
    assert list_file_names(tmp_path / name) == ["n.0009.exr"]


def test_partial_glob_selects_the_matching_frames(tmp_path):
    create_files(tmp_path, "n.0999.exr", "n.1000.exr", "n.1001.exr")
    assert Sequence.parse(tmp_path / "n.1*.exr").list_frames() == [1000, 1001]


@pytest.mark.parametrize(
    ("file_names", "name", "message"),
    [
        (["n.0999.exr", "n.1000.exr"], "n.%d.exr", r"frames 999 do not .* did you mean .*n\.####\.exr"),
        (["n.999.exr", "n.1000.exr"], "n.####.exr", r"did you mean .*n\.###\.exr"),
        (["n.08.exr", "n.009.exr", "n.010.exr"], "n.###.exr", "frames 8 .* rename"),
        (["n.1001.exr"], "n.1001-1002#.exr", r"n\.1002\.exr: frame 1002: the file is missing"),
        (["n.1001.exr"], "n.####.exr 1-2", "frame 1: the file is missing; the sequence has 1001"),
        ([], "n.1002-1001#.exr", r"n\.1002-1001#\.exr: .* runs backwards"),
        ([], "n.1-2#.exr 1-3", "two frame ranges"),
        ([], "n.mov 1-3", r"n\.mov: the file is missing"),
        (["n.mov"], "", r"name a movie, such as .*n\.mov"),
        ([], "n.%V.####.exr", "single view"),
        (["notes.txt"], "", "no image sequence found"),
        (["a.001.exr", "a.002.exr", "b.001.exr"], "", r"more than one sequence .* a\.###\.exr, b\.###\.exr"),
        (["a.001.exr", "b.001.exr"], "*.exr", "more than one sequence"),
    ],
)
def test_invalid_or_ambiguous_name_is_rejected(tmp_path, file_names, name, message):
    create_files(tmp_path, *file_names)
    with pytest.raises(InputError, match=message):
        Sequence.parse(tmp_path / name).list_frames()


def test_resolved_directory_is_unaffected_by_new_files(tmp_path):
    create_files(tmp_path, "n.1001.exr", "n.1002.exr", "._n.1001.exr", "thumbnail.jpg", "log.1.txt", "proxy/n.1.jpg")
    name = resolve_name(tmp_path)
    create_files(tmp_path, "clean.1001.exr")
    assert list_file_names(name) == ["n.1001.exr", "n.1002.exr"]


def test_restrict_frames():
    sequence = Sequence.parse("c.1-5x2#.exr")
    assert sequence.restrict_frames([1, 2, 3]) == [1, 3]
    for frames, strict in (([1, 2], True), ([2], False)):
        with pytest.raises(InputError, match="frame 2: outside the range in the name, 1,3,5"):
            sequence.restrict_frames(frames, strict)


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("w.####.%V.exr", "w.1001.{0}.exr"),
        ("w.1001.%V.exr", "w.1001.{0}.exr"),
        ("w_%V.1001-1002#.exr", "w_{0}.1001.exr"),
        ("w_%v.*.exr", "w_{0[0]}.1001.exr"),
        ("%V/w_%v.%04d.exr 1001-1001", "{0}/w_{0[0]}.1001.exr"),
    ],
)
def test_view_tokens(tmp_path, name, template):
    directory = tmp_path / "take [1]"
    create_files(directory, template.format("right"), template.format("left"), "w_left_matte.1001.exr")
    assert list_views(directory / name) == ["left", "right"]
    assert Sequence.parse(substitute_view(directory / name, "right")).get_path(1001) == directory / template.format(
        "right"
    )


def test_view_errors(tmp_path):
    assert list_views(tmp_path / "w.####.exr") == []
    with pytest.raises(InputError, match="no frames found for any view"):
        list_views(tmp_path / "w.####.%V.exr")
    with pytest.raises(InputError, match="cannot be part of a file name"):
        substitute_view("%V/w.####.exr", "../left")


def test_unquoted_names_are_joined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_files(tmp_path, "n.1001.exr", "n.1002.exr", "n.1003.exr", "m.1001.exr")
    for arguments, expected in {
        "n.####.exr 1001-1002 --frames 1001": ["n.####.exr 1001-1002", "--frames", "1001"],
        "-o c.%04d.exr -2-3": ["-o", "c.%04d.exr -2-3"],
        "n.1001.exr n.1002.exr n.1003.exr m.1001.exr": ["n.####.exr", "m.1001.exr"],
        "n.1001.exr n.1002.exr": ["n.####.exr 1001-1002"],
        "n.1001.exr n.1001.exr": ["n.1001.exr", "n.1001.exr"],
        "shot.unwire 1001-1002": ["shot.unwire", "1001-1002"],
    }.items():
        assert join_sequence_arguments(arguments.split()) == expected


def test_home_directory_in_a_shot_file(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert paths.resolve_path("~/n.####.exr 1-2", tmp_path / "shots") == tmp_path / "home/n.####.exr 1-2"
    assert paths.format_relative_path(Path("~/n.exr"), tmp_path) == "home/n.exr"
    assert (
        paths.resolve_path(paths.format_relative_path(tmp_path / "~/n.exr", tmp_path), tmp_path) == tmp_path / "~/n.exr"
    )


@settings(seeded, max_examples=60)
@given(
    head=st.sampled_from(["n.", "sh010_v002.", "sh_010_", "take 2.", "a[b].", "take#2.", "plan\N{EM DASH}1."]),
    tail=st.sampled_from([".exr", ".left.exr", ".v2.PNG"]),
    first=st.sampled_from([-12, -2, 0, 8, 98, 998, 1001, 86400]),
    padding=st.integers(3, 6),
    includes_sign=st.booleans(),
)
def test_every_spelling_names_the_same_files(tmp_path_factory, head, tail, first, padding, includes_sign):
    directory, frames = tmp_path_factory.mktemp("frames"), range(first, first + 4)
    numbers = [f"{frame:0{padding + (frame < 0 and not includes_sign)}d}" for frame in frames]
    file_names = [f"{head}{number}{tail}" for number in numbers]
    create_files(directory, *file_names)
    span = f"{frames[0]}-{frames[-1]}"
    fields = ["#" * padding, f"%0{padding}d", f"$F{padding}", span + "@" * padding]
    if "#" not in head:
        fields += ["*", f"[{numbers[0]}-{numbers[-1]}]"]
    names = ["", *file_names, f"{head}%0{padding}d{tail} {span}", *(f"{head}{field}{tail}" for field in fields)]
    for name in names:
        assert list_file_names(directory / name) == file_names, name
        assert list_file_names(directory / Sequence.parse(directory / name).format_name()) == file_names, name


@seeded
@given(st.lists(st.sampled_from([*"n._-,x#@*?[] 019", "%04d", "%V", "$F", "1001", ".exr"]), min_size=1, max_size=9))
def test_any_name_parses_or_raises_input_error(tokens):
    try:
        sequence = Sequence.parse(Path("missing", "".join(tokens) + ".exr"))
    except InputError as error:
        assert error.path.startswith("missing")
    else:
        assert sequence.get_path(1).suffix == ".exr" or sequence.get_path(1).name.startswith(".")
        assert (sequence.get_path(1) == sequence.get_path(2)) == sequence.is_still
