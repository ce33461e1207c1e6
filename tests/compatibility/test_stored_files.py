"""Files that releases 0.1.0 and 0.2.0 wrote (see generate.py) still open with every key and value."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
import pytest

from tests.compatibility.generate import create_full_shot
from tests.compatibility.helpers import (
    assert_contains_keys,
    assert_contains_values,
    read_json,
    read_pixels,
    run_command,
)
from unwire.render import open_shot, render
from unwire.shot import load, save

pytestmark = pytest.mark.usefixtures("show")
REPORT = "sh010.qc/qc.json"


def read_attributes(path):
    attributes = oiio.ImageBuf(path).spec().extra_attribs
    return {attribute.name: attribute.value for attribute in attributes if attribute.name.startswith("unwire/")}


@pytest.mark.parametrize("name", ["all_fields.unwire", "engine.unwire", "sh010.unwire"])
def test_shot_file_round_trip_preserves_every_value(show, name):
    save(load(show / name), show / "saved.unwire")
    assert read_json("saved.unwire") == read_json(name)


def test_shot_file_values_load_into_the_same_fields(show):
    expected = json.dumps(dataclasses.asdict(create_full_shot()), default=lambda path: str(show / path))
    assert json.dumps(dataclasses.asdict(load(show / "all_fields.unwire")), default=str) == expected
    shot = load(show / "engine.unwire")
    assert (shot.settings.engine, shot.wires[0].engine) == ("dobi", "raformer")


def test_render_replaces_released_outputs_and_keeps_attention_keys():
    output, attention = "clean/clean.1001.exr", "attention/attention.1001.exr"
    expected = [read_attributes(output), read_attributes(attention)]
    expected_channels = oiio.ImageBuf(attention).spec().channelnames
    options = {"device": "cpu", "threads": 1, "cache_mb": 100, "compression": "zip", "overwrite": False}
    shot = open_shot("sh010.unwire", grow=2)
    written = render(shot, frames=[1001], attention="attention/attention.####.exr", **options)
    assert Path(output).resolve() in [path.resolve() for path in written]
    actual = [read_attributes(output), read_attributes(attention)]
    for actual_attributes, expected_attributes in zip(actual, expected, strict=True):
        assert actual_attributes != expected_attributes
        assert_contains_keys(actual_attributes, expected_attributes)
    actual_record, expected_record = (json.loads(files[1]["unwire/attention"]) for files in (actual, expected))
    assert actual_record["format"] == expected_record["format"] == 1
    assert_contains_keys(actual_record, expected_record)
    assert len(actual_record["tiles"][0]["window"]) == len(expected_record["tiles"][0]["window"])
    assert set(expected_channels) <= set(oiio.ImageBuf(attention).spec().channelnames)


def test_qc_report_round_trip_preserves_every_value():
    expected = read_json(REPORT)
    finding = expected["findings"][0]
    run_command("accept", "sh010.qc", finding["id"], "--reason", "Second review")
    actual = read_json(REPORT)
    assert actual["findings"][0]["accepted"].keys() >= finding["accepted"].keys()
    finding["accepted"] = {"reason": "Second review"}
    assert_contains_values(actual, expected)


def test_accepted_finding_stays_accepted_after_new_qc():
    expected = read_json(REPORT)
    Path(REPORT).unlink()
    run_command("qc", "sh010.unwire", "--device", "cpu", "--threads", "1")
    actual = read_json(REPORT)
    acceptances = {finding["id"]: finding["accepted"] for finding in actual["findings"]}
    blocking = [finding for finding in expected["findings"] if finding["severity"] == "block"]
    assert blocking
    for finding in blocking:
        assert acceptances[finding["id"]] == finding["accepted"]
    assert_contains_keys(actual, expected)


def test_publish_adds_a_version_after_a_released_manifest():
    released_files = {path: path.read_bytes() for path in Path("published/v001").rglob("*") if path.is_file()}
    run_command("publish", "sh010.unwire", "--to", "published")
    expected, actual = (read_json(f"published/{version}/manifest.json") for version in ("v001", "v002"))
    assert actual["version"] == "v002"
    # The other keys of `software` depend on the installed distributions.
    expected["software"] = {name: expected["software"][name] for name in ("unwire", "python")}
    assert_contains_keys(actual, expected)
    unchanged_keys = ("unwire_manifest", "name", "frames", "plate", "settings", "origins", "qc", "accepted")
    assert_contains_values(actual, {key: expected[key] for key in unchanged_keys})
    assert {path: path.read_bytes() for path in released_files} == released_files


def test_farm_task_renders_a_released_job(show):
    (job_file,) = Path("farm").glob("jobs/*/job.json")
    rule = {"source_path_format": "POSIX", "source_path": "/tmp/show", "destination_path": str(show)}
    Path("rules.json").write_text(json.dumps({"path_mapping_rules": [rule]}))
    shutil.rmtree("matte")  # The job has its own copy.
    # A task rejects a job from any other version, by design.
    version = read_json(job_file)["engine"]
    run_command("task", "render", job_file.parent, "--rules", "rules.json", "--threads", "1", version=version)
    for frame in (1001, 1002, 1003):
        plate, result = read_pixels(f"plate/plate.{frame}.exr"), read_pixels(f"farm_output/clean.{frame}.exr")
        assert plate.min() < 0.03 and result.min() > 0.15
        np.testing.assert_array_equal(result[:, :8], plate[:, :8])


def test_submit_writes_the_released_job_keys():
    options = "--farm openjd -o new_farm --no-qc --no-send --executable unwire --map P:/show=/mnt/show"
    run_command("submit", "sh020.unwire", *options.split())
    expected, actual = (read_json(next(Path(name).glob("jobs/*/job.json"))) for name in ("farm", "new_farm"))
    assert_contains_keys(actual, expected)
    unchanged_keys = ("unwire_job", "shot", "title", "frames", "aliases", "colour_transform")
    assert_contains_values(actual, {key: expected[key] for key in unchanged_keys})
