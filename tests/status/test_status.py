"""`unwire status`: frame states, QC, published versions, and that unchanged images are not read."""

import json
import os
import random
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, expect_cli_error, read_image, run_cli, write_image
from tests.status.factories import make_shot_file
from tests.stereo import FILE_PER_VIEW, SINGLE_PART, StereoShot, get_view_path
from unwire.plates import file_properties, image, output_files
from unwire.render import FrameDone, render, render_steps
from unwire.render.frame_records import RECORD_DIRECTORY
from unwire.render.job import RenderOptions
from unwire.render.shot_job import ShotJob
from unwire.shot import CleanPlate, FrameRange, MatteSequence, Override, load, save
from unwire.status.show import read_statuses

FRAMES = [1001, 1002, 1003, 1004]


@pytest.fixture(autouse=True)
def cache_recent_files(monkeypatch):
    monkeypatch.setattr(file_properties, "MIN_CACHE_AGE_SECONDS", -1)


def read_status(path, **options):
    """As a new process would."""
    file_properties._entries.clear()
    (status,) = read_statuses([path], **options)
    return status


def forbid_image_reads(monkeypatch):
    def reject_read(*arguments):
        raise AssertionError(f"an image was read: {arguments}")

    hash_file = image._hash_file
    monkeypatch.setattr(
        image, "_hash_file", lambda path: hash_file(path) if path.suffix == ".onnx" else reject_read(path)
    )
    monkeypatch.setattr(image, "to_display_order", reject_read)
    monkeypatch.setattr(image, "_read_zip_channels", reject_read)
    monkeypatch.setattr(output_files, "inspect_output", reject_read)


def change_image(path, keep_times=False):
    status = path.stat()
    pixels = read_image(path)
    pixels[0, 0] += 0.5
    write_image(path, pixels, compression="none")
    if keep_times:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def edit_shot(path, **changes):
    save(replace(load(path), **changes), path)


def test_rendered_shot_is_current_without_reading_an_image(tmp_path, monkeypatch):
    path = make_shot_file(tmp_path, is_rendered=False)
    for frame in FRAMES:  # The channels of an RGBA matte are chosen by their contents.
        write_image(matte := tmp_path / f"matte.{frame}.exr", read_image(matte).repeat(4, axis=2))
    render(load(path), threads=1)
    forbid_image_reads(monkeypatch)
    status = read_status(path)
    assert status.frames_by_state["rendered"] == status.marked_frames == FRAMES and status.state == "unchecked"
    shot = load(path)
    edit_shot(path, wires=(replace(shot.wires[0], name="renamed"),))
    assert read_status(path).frames_by_state["rendered"] == FRAMES
    edit_shot(path, settings=replace(shot.settings, grow=2))
    assert read_status(path).frames_by_state["stale"] == FRAMES


def test_copied_shot_is_read_once(tmp_path, monkeypatch):
    make_shot_file(tmp_path / "original")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    first = read_status(tmp_path / "copy", with_thumbnails=True)
    assert first.frames_by_state["rendered"] == FRAMES and first.thumbnail
    forbid_image_reads(monkeypatch)
    assert read_status(tmp_path / "copy", with_thumbnails=True) == first


@pytest.mark.parametrize("seed", range(3))
def test_status_agrees_with_a_render_after_any_edits(tmp_path, seed):
    path = make_shot_file(tmp_path, count=6, size=(32, 96), compression="none")
    rng = random.Random(seed)

    def pick_file(name):
        return tmp_path / f"{name}.{rng.randint(1001, 1006)}.exr"

    edits = [
        lambda: change_image(pick_file("plate"), keep_times=True),
        lambda: change_image(pick_file("matte")),
        lambda: pick_file("plate").touch(),
        lambda: pick_file("clean/clean").unlink(missing_ok=True),
        lambda: edit_shot(path, settings=replace(load(path).settings, grow=rng.randint(0, 2))),
        lambda: edit_shot(path, frames=FrameRange(rng.randint(1001, 1003), 1006)),
        lambda: edit_shot(path, colourspace=rng.choice(["linear", "sRGB"])),
        lambda: pick_file(f"clean/{RECORD_DIRECTORY}/clean").with_suffix(".exr.json").write_text('{"files": [1'),
    ]
    for edit in rng.sample(edits, len(edits)):
        edit()
        job = ShotJob(load(path), RenderOptions())
        expected = sorted(set(job.frames) - set(job.find_stale_frames()))
        assert [read_status(path).frames_by_state["rendered"] for _ in range(2)] == [expected] * 2
        render(load(path), frames=job.frames[rng.randint(0, 1) :], threads=1)


def test_input_modified_during_a_render_gives_stale_frames(tmp_path):
    path = make_shot_file(tmp_path, is_rendered=False)
    for event in render_steps(load(path), threads=1):
        if isinstance(event, FrameDone) and event.frame == 1001:
            # The render is still reading, so the file is replaced atomically.
            change_image(copy := shutil.copy(tmp_path / "plate.1002.exr", tmp_path / "copy.exr"))
            copy.replace(tmp_path / "plate.1002.exr")
    assert read_status(path).frames_by_state["stale"] == FRAMES


def test_failed_damaged_and_external_frames(tmp_path):
    path = make_shot_file(tmp_path, count=5)
    (tmp_path / "clean/clean.1001.exr").write_bytes((tmp_path / "clean/clean.1001.exr").read_bytes()[:-500])
    shutil.copy(tmp_path / "plate.1002.exr", tmp_path / "clean/clean.1002.exr")
    (tmp_path / "matte.1003.exr").unlink()
    status = read_status(path)
    assert (status.frames_by_state["failed"], status.frames_by_state["external"]) == ([1001, 1003], [1002])
    assert "empty or damaged" in status.failures[0] and "frame 1003: the matte is missing" in status.failures[1]
    assert status.marked_frames == [1001, 1002, 1004, 1005] and status.state == "failed"


def test_render_error_is_reported_until_the_frame_renders(tmp_path):
    path = make_shot_file(tmp_path, count=1, is_rendered=False)
    matte = read_image(tmp_path / "matte.1001.exr")
    write_image(tmp_path / "matte.1001.exr", 1 - matte)
    assert run_cli("render", path) == 2
    assert "is it inverted" in read_status(path).failures[0]
    write_image(tmp_path / "matte.1001.exr", matte)
    assert_cli_succeeds("render", path)
    assert read_status(path).state == "unchecked"


def test_states_follow_qc_and_publishing(tmp_path):
    path = make_shot_file(tmp_path / "work", count=2)
    output = tmp_path / "work/clean/clean.1001.exr"
    run_cli("qc", path, "--no-detector")
    assert_cli_succeeds("publish", path, "--to", tmp_path / "paint", "--accept", "test")
    status = read_status(tmp_path)
    assert (status.state, status.published.path.name) == ("published", "v001")
    (tmp_path / "work/.sh010.unwire.published").unlink()  # as after release 0.2.0
    assert read_status(tmp_path).state == "published"
    write_image(output, read_image(output) + np.float32(0.1))
    status = read_status(tmp_path)
    assert status.state == "unchecked" and not status.qc.is_current and not status.published.is_current
    assert run_cli("qc", path, "--no-detector") == 1
    status = read_status(tmp_path)
    assert status.state == "blocked" and status.qc.blocking_count and "block: " in status.list_details()[0]
    version_files = sorted((tmp_path / "paint").rglob("*"))
    read_status(tmp_path / "paint/v001/sh010.unwire")
    assert sorted((tmp_path / "paint").rglob("*")) == version_files


@pytest.mark.parametrize("layout", [SINGLE_PART, FILE_PER_VIEW])
def test_stereo_frame_is_stale_if_either_view_is(tmp_path, layout):
    stereo = StereoShot(tmp_path, layout, frame_count=1)
    options = "--engine", "dobi", "--removal", "all", "--grow", "0"
    assert_cli_succeeds(
        "new", stereo.plate, "--matte", stereo.matte, "-o", stereo.file, "--output", stereo.output, *options
    )
    assert_cli_succeeds("render", stereo.file)
    run_cli("qc", stereo.file, "--no-detector")
    status = read_status(stereo.file, with_thumbnails=True)
    assert status.frames_by_state["rendered"] == [1001] and status.qc.is_current and status.thumbnail
    assert_cli_succeeds("review", stereo.file, "--eye", "right")
    change_image(get_view_path(stereo.matte, 1001, "right"))
    assert read_status(stereo.file).frames_by_state["stale"] == [1001]


def test_changed_override_region_or_clean_plate_makes_frames_stale(tmp_path):
    path = make_shot_file(tmp_path, count=2, is_rendered=False)
    region, clean = (
        shutil.copy(tmp_path / f"{name}.1001.exr", tmp_path / f"{name}.exr") for name in ("matte", "plate")
    )
    overrides = (Override("fix", MatteSequence(region), grow=2),)
    edit_shot(path, overrides=overrides, clean_plates=(CleanPlate(clean),))
    for changed_path in (region, clean):
        render(load(path), threads=1)
        assert read_status(path).frames_by_state["rendered"] == [1001, 1002]
        change_image(changed_path)
        assert 1001 in read_status(path).frames_by_state["stale"]


class PageParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_table_json_and_page_list_the_worst_shot_first_with_names_as_text(tmp_path, capfd):
    name, wire_name = "镜头 & 'é' {{7}}", '<script>alert("x")</script>'
    make_shot_file(tmp_path / "a", name, 2, wire_name=wire_name)
    make_shot_file(tmp_path / "b", "shot", 2, is_rendered=False)
    (tmp_path / "c.unwire").write_text("{")
    (tmp_path / "a/.hidden.unwire").write_text("{")
    capfd.readouterr()
    assert_cli_succeeds("status", tmp_path, tmp_path / "c.unwire", "--json", "-o", page := tmp_path / "show.html")
    shots = json.loads(capfd.readouterr().out)["shots"]
    assert [(x["name"], x["state"]) for x in shots] == [("c", "error"), ("b", "unrendered"), (name, "unchecked")]
    assert shots[1]["frames"]["missing"] == "1001-1002" and shots[2]["counts"]["rendered"] == 2
    parser = PageParser(page.read_text("utf-8"))
    assert name in parser.text and wire_name in parser.text and "script" not in dict(parser.tags)
    assert sum(tag == "img" for tag, _ in parser.tags) == 2
    assert_cli_succeeds("status", tmp_path, "-o", page)
    assert capfd.readouterr().out.splitlines()[2].split() == ["b", "unrendered", "2", "2", "0", "0", "0", "-", "-"]
    page.write_text("notes")
    assert "not a status page" in expect_cli_error(capfd, "status", tmp_path, "-o", page)
    assert "no .unwire shot file" in expect_cli_error(capfd, "status", tmp_path / "a/clean")


def test_processes_give_the_same_statuses(tmp_path):
    path = make_shot_file(tmp_path, count=1)
    for index in range(32):
        shutil.copy(path, tmp_path / f"copy{index}.unwire")
    assert read_statuses([tmp_path], process_count=2) == read_statuses([tmp_path], process_count=1)
