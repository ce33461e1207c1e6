import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import (
    PLATE,
    format_fxs,
    format_fxs_shape,
    format_nuke_curve,
    format_nuke_layer,
    format_nuke_node,
    format_nuke_square,
    get_vertex_position,
    import_wires,
    make_fxs_layer,
    make_fxs_property,
    make_ssf,
    make_wire,
)
from tests.roto.test_nuke import NUKE_6
from unwire.errors import InputError
from unwire.roto.importing import import_roto, import_roto_text
from unwire.roto.raster import draw

SCRIPT = format_nuke_node(
    format_nuke_layer("wires", make_wire("left"), make_wire("right"), make_wire('"w\\[1\\]"')),
    format_nuke_layer("actor", make_wire("left"), make_wire("tête")),
)
FILES = {
    "nk": format_nuke_node(
        format_nuke_layer(
            "l", format_nuke_curve("câble", "{{1 5 -} {9 x42480000 -}} 9", "90 9"), transform="tx {1 4} 0 0 0 {1 2}"
        )
    ),
    "fxs": format_fxs(
        make_fxs_layer(
            "l", format_fxs_shape("câble", kind="Bspline"), settings=make_fxs_property("transform.position", "(0.1, 0)")
        )
    ),
    "ssf": make_ssf("câble"),
}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["right"], {"right"}),
        (["left"], {"Roto1/wires/left", "Roto1/actor/left"}),
        (["actor/left"], {"left"}),
        (["wires"], {"left", "right", "w[1]"}),
        (["w[1]"], {"w[1]"}),
        (["wires/*t", unicodedata.normalize("NFD", "tête")], {"left", "right", "tête"}),
    ],
)
def test_shapes_are_selected_by_name_path_or_glob(names, expected):
    assert {result.name for result in import_roto_text(SCRIPT, PLATE, [1], names)} == expected


def test_any_unmatched_name_is_rejected():
    with pytest.raises(InputError, match=r'no shape matches "lef"; it has .*"Roto1/wires/left"'):
        import_wires(SCRIPT, names=["right", "lef"])


def test_duplicate_names_are_made_unique():
    assert (
        len(
            {
                result.name
                for result in import_wires(
                    format_nuke_node(make_wire("a"), make_wire("a"), make_wire('""'), make_wire("a"))
                )
            }
        )
        == 4
    )


def test_invisible_shapes_are_reported():
    notes = []
    hidden, unused = make_wire("hidden", attributes="vis 0 osw {=x 1}"), format_nuke_square("idle", attributes="bm 12")
    text = format_nuke_node(make_wire(), hidden, format_nuke_curve("far", "900 9", "990 9"), unused) + format_nuke_node(
        make_wire("off"), knobs="disable true"
    )
    assert {result.name for result in import_wires(text, note=notes.append)} == {"wire", "far"}
    assert sorted(re.search(r'/(\w+)"', note)[1] for note in notes) == ["far", "hidden", "idle", "off"]
    with pytest.raises(InputError, match=r'nothing to import: "Roto1/hidden" \(it is not visible on frames 1-10'):
        import_wires(text, names=["hidden"])


def test_keys_outside_the_plate_range_require_an_offset():
    with pytest.raises(InputError, match=r'"wire" \(keyed on frames 1-5\).*1001-1010.*--offset 1000'):
        import_wires(make_ssf(), frames=range(1001, 1011))
    assert get_vertex_position(import_wires(make_ssf(), frames=range(1001, 1011), offset=1000)[0], 1003) == (40, 90)
    assert get_vertex_position(import_wires(make_ssf(), frames=range(1001, 1011), offset=0)[0], 1003) == (60, 90)


REFORMATTERS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "loose": lambda text: "\n" + text.replace("\n", "  \n\n   "),
    "unended": str.rstrip,
}


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize("variant", REFORMATTERS)
def test_line_endings_bom_and_whitespace_are_ignored(tmp_path, suffix, variant):
    expected, text = import_wires(FILES[suffix]), REFORMATTERS[variant](FILES[suffix])
    (tmp_path / f"a.{suffix}").write_bytes(text.encode())
    assert expected[0].name == "câble"
    assert import_roto(tmp_path / f"a.{suffix}", PLATE, range(1, 11)) == import_wires(text) == expected


def test_nuke_text_accepts_unicode_spaces_and_interior_bom():
    text = format_nuke_node(make_wire(attributes="osw 3"))
    assert import_wires(text.replace(" ", "\N{NO-BREAK SPACE}")) == import_wires(text)
    assert len(import_wires(f"\ufeff{text}\ufeff{text}")) == 2


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-1"])
def test_xml_encoding_declaration_is_used(tmp_path, encoding):
    (tmp_path / "a.fxs").write_bytes(f'<?xml version="1.0" encoding="{encoding}"?>{FILES["fxs"]}'.encode(encoding))
    assert import_roto(tmp_path / "a.fxs", PLATE, [1])[0].name == "câble"


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
INVALID_FILES = {
    "not UTF-8": lambda: FILES["nk"].encode("cp1252"),
    "line 2: this { is never closed": lambda: FILES["nk"][:150],
    "no Roto or RotoPaint node": lambda: "Blur {\n size 3\n}\n",
    "holds no shapes": format_nuke_node,
    "not valid XML.*line": lambda: FILES["fxs"][:-30],
    "sessionStartFrame": lambda: format_fxs(format_fxs_shape("a"), session='width="9" height="9"'),
    "line 1: nested more than 64": lambda: "Roto { curves " + "{" * 1_000_000,
    "text: nested more than 64": lambda: "<Silhouette>" + "<Layer>" * 1_000_000,
    "groups are nested": lambda: "Group {}\n" * 100_000,
    "declares XML entities": lambda: f'<!DOCTYPE s [<!ENTITY e0 "ha">{NESTED_ENTITIES}]><Silhouette>&e12;</Silhouette>',
    "XML entities": lambda: '<!DOCTYPE s [<!ENTITY e SYSTEM "other.fxs">]><Silhouette>&e;</Silhouette>',
    '"Roto1/a".*more than 100,000 points': lambda: format_nuke_node(format_nuke_curve("a", *["1 1"] * 100_001)),
    "old wire.*more than 100,000 points": lambda: NUKE_6.replace("NumOfPoints: 6", "NumOfPoints: 2000000000"),
    '"wire".*more than 100,000 points': lambda: make_ssf().replace("num_vertices 4", "num_vertices 2000000000"),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_and_oversized_files_are_rejected(message):
    with pytest.raises(InputError, match=message):
        import_wires(INVALID_FILES[message]())


def test_point_limit_is_checked_before_baking():
    text = format_nuke_node(format_nuke_curve("a", *["1 1"] * 3000, transform="t 0 0 0 {{1 0} {1000 5}}"))
    with pytest.raises(InputError, match="over 2,000,000 points"):
        import_wires(text, frames=range(1, 1001))


def test_maximum_nesting_depth_is_accepted():
    nuke_shape, fxs_object = make_wire(), format_fxs_shape("a")
    for _ in range(64):
        nuke_shape, fxs_object = (
            format_nuke_layer("l", nuke_shape, transform="t 0 0 0 1"),
            make_fxs_layer("l", fxs_object),
        )
    assert get_vertex_position(import_wires(format_nuke_node(nuke_shape))[0], 1) == (84, 50)
    assert get_vertex_position(import_wires(format_fxs(fxs_object))[0], 1) == (90, 40)


INVALID_TOKENS = [
    "",
    "{}",
    "{{}}",
    "{",
    "}",
    '"',
    "\\",
    "-",
    "x",
    "r",
    "a",
    "0",
    "-1",
    "3",
    "0.5",
    "1e308",
    "nan",
    "{x 2 3}",
    "<",
    "é",
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.sampled_from([*FILES.values(), NUKE_6]),
    st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(INVALID_TOKENS)), max_size=3),
)
def test_corrupt_file_gives_valid_wires_or_input_error(text, edits):
    words = re.findall(r"[\w.-]+|\s+|.", text)
    token_indices = [index for index, word in enumerate(words) if word.strip()]
    for position, token in edits:
        words[token_indices[position % len(token_indices)]] = token
    try:
        wires = import_wires("".join(words))
    except InputError as error:
        assert str(error).startswith("pasted text: ")
        return
    for patch in filter(None, (draw(result, 3, PLATE, 0.5) for result in wires)):
        assert 0 <= patch.pixels.min() <= patch.pixels.max() <= 1
