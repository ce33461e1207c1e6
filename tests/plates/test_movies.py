"""Reading movies: frame-exact access, colour, geometry and damage."""

import pickle
import random
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.plates.matte_codecs import draw_wire
from tests.plates.movies import make_numbered_images, read_image_number, write_movie
from unwire.errors import InputError
from unwire.plates.image import compute_file_digest, read_header
from unwire.plates.matte import MIN_MATTE_VALUE, Matte
from unwire.plates.movie import reader
from unwire.plates.plate import Plate
from unwire.plates.samples import to_float
from unwire.plates.sequence import Sequence
from unwire.shot.result_names import get_result_name

COLOURS = np.float32([[0, 0, 0], [1, 1, 1], [0.8, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.3, 0.9], [0.5, 0.5, 0.5]])
BARS = np.tile(COLOURS.repeat(48, axis=0), (128, 1, 1))


@pytest.fixture
def without_frame_cache(monkeypatch):
    monkeypatch.setattr(reader, "CACHE_BYTES", 0)


def read_bar_colours(plate):
    return to_float(plate.read(1).colour.pixels)[64, 24::48]


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *(("h264", suffix) for suffix in (".mp4", ".mkv", ".avi", ".mts")),
        *(("h264_open", suffix) for suffix in (".mov", ".mts")),
        *(("mpeg2", suffix) for suffix in (".mxf", ".mpg")),
        *(("dnxhr", suffix) for suffix in (".mov", ".mxf")),
        ("prores", ".MOV"),
        ("prores", ".mkv"),
    ],
)
def test_random_access_is_frame_exact(tmp_path, without_frame_cache, codec, suffix):
    plate = Plate(write_movie(tmp_path / f"plate{suffix}", make_numbered_images(26), codec))
    assert plate.frames == list(range(1, 27))
    in_order = {frame: plate.read(frame).colour.pixels for frame in plate.frames}
    assert [read_image_number(pixels) for pixels in in_order.values()] == list(range(26))
    for frame in random.Random(0).sample(plate.frames, 26):
        assert np.array_equal(plate.read(frame).colour.pixels, in_order[frame]), frame


def test_variable_frame_rate_gives_one_frame_for_each_picture(tmp_path, without_frame_cache):
    times = [0, 1, 2, 7, 8, 30, 31, 32, 33, 35, 37, 90]
    plate = Plate(write_movie(tmp_path / "phone.mp4", make_numbered_images(12), times=times))
    assert [read_image_number(plate.read(frame).colour.pixels) for frame in plate.frames[::-1]] == [*range(12)][::-1]


@pytest.mark.parametrize("codec", ["h264", "prores"])
def test_pictures_that_an_edit_list_hides_are_not_frames(tmp_path, without_frame_cache, codec):
    plate = Plate(write_movie(tmp_path / "trimmed.mov", make_numbered_images(14), codec, times=list(range(-3, 11))))
    assert [read_image_number(plate.read(frame).colour.pixels) for frame in plate.frames] == list(range(3, 14))


@pytest.mark.parametrize("step", [1, -1])
def test_long_gop_is_decoded_once_in_either_direction(tmp_path, monkeypatch, step):
    plate = Plate(write_movie(tmp_path / "plate.mp4", make_numbered_images(40), "h264_lossless"))
    decoded = []
    add_frame = reader._frame_cache.add_frame
    monkeypatch.setattr(reader._frame_cache, "add_frame", lambda *entry: decoded.append(add_frame(*entry)))
    for frame in plate.frames[::step]:
        plate.read(frame)
    assert len(decoded) == 40
    monkeypatch.setattr(reader, "CACHE_BYTES", 10**6)
    Plate(write_movie(tmp_path / "other.mp4", make_numbered_images(40), "h264_lossless")).read(40)
    assert 0 < reader._frame_cache._byte_count <= 10**6


@pytest.mark.parametrize(
    ("codec", "matrix", "is_full_range", "tolerance"),
    [
        ("h264_lossless", 1, False, 0.01),
        ("h264_lossless", 6, False, 0.01),
        ("h264_lossless", 1, True, 0.01),
        ("ffv1", 9, False, 0.005),
        ("prores", 1, False, 0.005),
        ("prores", 6, False, 0.005),
        ("dnxhr", 1, False, 0.005),
        ("png", 0, True, 1e-5),
        ("qtrle", 0, True, 0.005),
    ],
)
def test_range_and_matrix_tags_are_applied(tmp_path, codec, matrix, is_full_range, tolerance):
    path = tmp_path / ("bars.mkv" if codec == "ffv1" else "bars.mov")
    plate = Plate(write_movie(path, [BARS], codec, matrix=matrix, is_full_range=is_full_range))
    assert np.abs(read_bar_colours(plate) - COLOURS).max() < tolerance


def test_untagged_hd_is_bt709(tmp_path):
    plate = Plate(write_movie(tmp_path / "bars.mp4", [np.tile(BARS, (1, 5, 1))], "h264_lossless", matrix=2))
    assert np.abs(read_bar_colours(plate)[:6] - COLOURS).max() < 0.01


def test_every_12_bit_code_is_distinct_and_exr_keeps_values_above_white(tmp_path):
    frame = av.VideoFrame(4096, 2, "yuv444p12le")
    for plane, values in zip(frame.planes, (np.arange(4096), 2048, 2048), strict=True):
        np.frombuffer(plane, "<u2").reshape(2, -1)[:, :4096] = values
    path = write_movie(tmp_path / "ramp.mkv", [frame], "ffv1")
    codes = Plate(path).read(1).colour.pixels[0, 256:3761, 1]
    assert np.abs(codes - np.linspace(0, 65535, 3505)).max() <= 0.51
    linear = Plate(path, result="clean.####.exr").read(1).colour.pixels[0, :, 1]
    assert linear.dtype == np.float16 and linear[3760] == 1 and linear[4095] > 1.2 and linear[0] < 0
    assert linear[256 + 1752] == pytest.approx(0.214, abs=0.001)


@pytest.mark.parametrize(("transfer", "colourspace"), [(1, "sRGB"), (8, "linear"), (16, "PQ"), (18, "HLG")])
def test_transfer_tag_selects_the_colour_space(tmp_path, transfer, colourspace):
    def set_transfer(stream):
        stream.codec_context.color_trc = transfer

    plate = Plate(write_movie(tmp_path / "bars.mp4", [BARS], configure=set_transfer))
    assert colourspace in plate.encoding.name
    codes = plate.read(1).colour.pixels
    assert np.abs(plate.encoding.from_linear(plate.encoding.to_linear(codes), 3) - to_float(codes)).max() < 0.002


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
def test_rotation_and_pixel_aspect_are_applied(tmp_path, quarter_turns, is_mirrored):
    def set_geometry(stream):
        stream.set_display_rotation(90 * quarter_turns, hflip=is_mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    image = make_numbered_images(1, (32, 48))[0]
    frame = Plate(write_movie(tmp_path / "phone.mp4", [image], "h264_lossless", configure=set_geometry)).read(1)
    expected = np.rot90(image, quarter_turns)[:, :: -1 if is_mirrored else 1]
    assert np.abs(to_float(frame.colour.pixels) - expected).max() < 0.01
    assert frame.geometry.pixel_aspect == (0.5 if quarter_turns % 2 else 2)


@pytest.mark.parametrize("codec", ["prores4444", "qtrle", "prores", "dnxhr", "h264"])
def test_matte_movie_gives_the_wire_and_nothing_else(tmp_path, codec):
    wires = [draw_wire((128, 256), 100 + 9 * index) for index in range(6)]
    has_alpha = codec in ("prores4444", "qtrle")
    images = [np.dstack([BARS[:, :256], wire] if has_alpha else [wire] * 3) for wire in wires]
    path = write_movie(tmp_path / "matte.mov", images, codec)
    geometry = Plate(path).read_geometry(1)
    for matte in (Matte(f"{path}@1001"), Matte(path, offset=-1000)):
        for index, wire in enumerate(wires):
            mask = to_float(matte.read_frame(1001 + index, geometry).pixels) > MIN_MATTE_VALUE
            assert mask[wire > 0.3].all() and not mask[draw_wire(wire.shape, 100 + 9 * index, 10) == 0].any()
    with pytest.raises(InputError, match=r"frame 1001: the matte is missing; it has 1-6.*matte\.mov@1001"):
        Matte(path).read_frame(1001, geometry)


@pytest.mark.parametrize(
    ("codec", "name", "options"),
    [
        ("prores", "a.mov", {}),
        ("prores", "a.mov", {"movflags": "faststart"}),
        ("h264", "a.mp4", {"movflags": "faststart"}),
        ("h264", "a.mkv", {}),
        ("h264", "a.avi", {}),
        ("dnxhr", "a.mxf", {}),
    ],
)
def test_truncated_movie_is_an_error(tmp_path, codec, name, options):
    path = write_movie(tmp_path / name, make_numbered_images(26), codec, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=f"{name}: .*truncated"):
        Plate(path)


def test_damaged_frame_and_those_predicted_from_it_are_errors(tmp_path):
    path = write_movie(tmp_path / "a.mp4", make_numbered_images(24))
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][1]
    data = bytearray(path.read_bytes())
    data[packet.pos + 200 : packet.pos + packet.size - 200] = bytes(packet.size - 400)
    path.write_bytes(data)
    plate = Plate(path)
    for frame in (9, 12):
        with pytest.raises(InputError, match=f"a.mp4: frame {frame}: .*damaged"):
            plate.read(frame)
    assert [read_image_number(plate.read(frame).colour.pixels) for frame in (17, 1, 6, 7, 8)] == [16, 0, 5, 6, 7]


@pytest.mark.parametrize("contents", [b"", b"not a movie" * 100])
def test_other_contents_are_an_error(tmp_path, contents):
    (tmp_path / "a.mov").write_bytes(contents)
    with pytest.raises(InputError, match=r"a\.mov: truncated, or not a movie"):
        Plate(tmp_path / "a.mov")


def test_names_select_the_first_frame_and_a_range(tmp_path, monkeypatch):
    write_movie(tmp_path / "é: take #2.0042.mp4", make_numbered_images(5))
    monkeypatch.chdir(tmp_path)
    plate = Plate("é: take #2.0042.mp4@1001 1002-1003")
    assert plate.frames == [1002, 1003] and read_image_number(plate.read(1003).colour.pixels) == 2
    assert Sequence.parse(plate.sequence.format_name()) == plate.sequence
    assert pickle.loads(pickle.dumps(plate.read_header(1003))).path.frame_index == 2
    assert get_result_name("plate.MOV@1001") == "plate.####.exr"
    with pytest.raises(InputError, match=r"frame 1001: the frame is missing; the movie has 1-5; .*@1001"):
        Plate("é: take #2.0042.mp4 1001-1002")
    with pytest.raises(InputError, match="a single image is expected"):
        read_header(tmp_path / "é: take #2.0042.mp4")


def test_digest_of_an_intra_frame_depends_only_on_that_frame(tmp_path):
    images = make_numbered_images(3)
    first = Sequence.parse(write_movie(tmp_path / "a.mov", images, "prores"))
    second = Sequence.parse(write_movie(tmp_path / "b.mov", [images[0], images[0], images[2]], "prores"))
    digests = [[compute_file_digest(movie.get_path(frame)) for frame in (1, 2, 3)] for movie in (first, second)]
    assert [a == b for a, b in zip(*digests, strict=True)] == [True, False, True]
