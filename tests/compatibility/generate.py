"""Write the golden files with released code. The imports below are those of the releases.

    PYTHONPATH=RELEASE/engine python tests/compatibility/generate.py GROUP /tmp/show

RELEASE is a `git archive` of 92c4086 (0.1.0) for the groups `shot`, `raformer` and `mumpy`, and of 4e67f5b (0.2.0)
for `farm`. Run `shot` before `farm`, then copy /tmp/show to golden/ and compress the ONNX files with xz.
Never regenerate a file to make a test pass: add a new file for a new format version.
"""

import dataclasses
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import OpenImageIO as oiio

from unwire import shot as api

FRAMES = (1001, 1002, 1003)


def run_command(*arguments, expected_code=0):
    process = subprocess.run([sys.executable, "-m", "unwire", *arguments], env=os.environ | {"LOGNAME": "artist"})
    assert process.returncode == expected_code, arguments


def create_texture(height, width):
    noise = np.random.default_rng(0).random((8, 8, 3), np.float32)
    return 0.2 + 0.4 * cv2.resize(noise, (width, height))


def write_exr(path, pixels):
    Path(path).parent.mkdir(exist_ok=True)
    assert oiio.ImageBuf(np.ascontiguousarray(pixels, np.float16)).write(path)


def create_full_shot():
    """Return a shot in which every field of format 1 has a non-default value at least once."""
    points = (api.Point(1, 2, 3, 0.5, (-1, -2), (1, 2)), api.Point(30, 40, 4, -1))
    outline = (api.Point(1, 2, feather=2), api.Point(30, 4), api.Point(15, 40))
    edge = (api.Point(0, 0), api.Point(33, 2), api.Point(15, 44))
    spline = api.Spline(
        keys=(api.Key(frame=1001, points=points, opacity=0.5, interpolation="hold"),),
        tracked=(api.TrackedKey(frame=1002, points=points, confidence=0.75),),
        lost=(api.FrameRange(1003, 1004),),
        start_cap="square",
        end_cap="square",
    )
    shape = api.Shape(keys=(api.Key(frame=1001, points=outline, edge=edge),), inverted=True)
    stroke = api.Stroke(dabs=(api.Dab(5, 6, 0.5),), size=7, hardness=0.25, opacity=0.75)
    paint = api.Paint((api.Element(shape), api.Element(stroke, lifetime=api.FrameRange(1002, None), erase=True)))
    matte = api.MatteSequence(Path("roto/rig.####.png"), "R", -1000)
    return api.Shot(
        plate=Path("plate/plate.####.exr"),
        frames=api.FrameRange(1001, 1004),
        colourspace="linear",
        layer="beauty",
        output=Path("clean/clean.####.exr"),
        settings=api.Settings(
            grow=3, grain="off", quality="draft", model=Path("raformer/model.onnx"), shutter=1.25, cuts=(1003,)
        ),
        wires=(
            api.Wire('left "é"', spline, False, 2, api.FrameRange(1001, 1004), api.Holdout(matte, paint)),
            api.Wire("shape", shape, grow="auto"),
            api.Wire("paint", paint),
            api.Wire("matte", matte),
        ),
        clean_plates=(api.CleanPlate(Path("paint/clean.exr"), 1002, api.FrameRange(None, 1003)),),
    )


def generate_shot():
    api.save(create_full_shot(), Path("all_fields.unwire"))
    for index, frame in enumerate(FRAMES):
        pixels, matte = create_texture(48, 64), np.zeros((48, 64), np.uint8)
        columns = slice(20 + 8 * index, 23 + 8 * index)
        pixels[:, columns] = 0.02
        matte[:, columns] = 255
        write_exr(f"plate/plate.{frame}.exr", pixels)
        Path("matte").mkdir(exist_ok=True)
        cv2.imwrite(f"matte/matte.{frame}.png", matte)
    wire = api.Wire("wire", api.MatteSequence(Path("matte/matte.####.png")))
    shot = api.Shot(Path("plate/plate.####.exr"), output=Path("clean/clean.####.exr"), wires=(wire,))
    api.save(shot, Path("sh010.unwire"))
    run_command("render", "sh010.unwire", "--attention", "attention/attention.####.exr", "--device", "cpu")
    # A change outside the matte gives a blocking finding.
    pixels = oiio.ImageBuf("clean/clean.1002.exr").get_pixels()
    pixels[10:20, 2:8] = 0.9
    write_exr("clean/clean.1002.exr", pixels)
    run_command("qc", "sh010.unwire", "--device", "cpu", expected_code=1)
    run_command("accept", "sh010.unwire", "--all", "--reason", "Approved paint fix")
    run_command("publish", "sh010.unwire", "--to", "published")


def generate_farm():
    shot = create_full_shot()
    wire = dataclasses.replace(shot.wires[1], engine="raformer")
    settings = dataclasses.replace(shot.settings, engine="dobi")
    api.save(dataclasses.replace(shot, settings=settings, wires=(wire,)), Path("engine.unwire"))
    shot = api.load(Path("sh010.unwire"))
    shot = dataclasses.replace(shot, output=Path("farm_output/clean.####.exr"), settings=api.Settings(engine="dobi"))
    api.save(shot, Path("sh020.unwire"))
    # DOBI and --no-qc keep the job independent of the shipped weights.
    options = "--farm openjd -o farm --no-qc --no-send --executable unwire --map P:/show=/mnt/show"
    run_command("submit", "sh020.unwire", *options.split())


def generate_raformer():
    Path("footage").mkdir()
    cv2.imwrite("footage/still.png", (255 * create_texture(128, 128)).astype(np.uint8))
    presets = importlib.import_module("unwire.networks.config").PRESETS
    presets["tiny"] = dataclasses.replace(presets["tiny"], depth=1, channels=4, sfa_channels=2)
    importlib.import_module("unwire.cli.train").train(
        Path("footage"), Path("raformer"), steps=1, preset="tiny", batch=1, donors=2, device="cpu", threads=1
    )
    shutil.rmtree("raformer/curves")  # The event file's name contains the host name.


def generate_mumpy():
    compact = importlib.import_module("unwire.networks.mumpy.config").PRESETS["compact"]
    config = dataclasses.replace(
        compact, widths=(4, 4, 4), depths=((1, 1, 1),) * 3, head=4, global_width=8, fused=16, decoder=16
    )
    network = importlib.import_module("unwire.networks.mumpy.network").Mumpy(config)
    importlib.import_module("unwire.training.detector.export").export(network, Path("mumpy.onnx"))


if __name__ == "__main__":
    group, output_directory = sys.argv[1:]
    Path(output_directory).mkdir(exist_ok=True)
    os.chdir(output_directory)
    globals()[f"generate_{group}"]()
