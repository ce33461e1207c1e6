"""Measure how often `unwire qc` flags injected defects, the ground truth and Unwire's repairs, and its CPU time.

python -m benchmarks.qc                    # the demo's scene
python -m benchmarks.qc --clips DIR        # synthetic wires over each movie in DIR
"""

import argparse
import contextlib
import io
import json
import math
import tempfile
import time
import zlib
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from tests.qc.defects import DEFECTS, DefectFrame
from tests.shots import FIRST_FRAME, read_image, run_cli, write_image
from unwire.demo.scene import Scene
from unwire.imaging.window import Geometry, Window
from unwire.plates.colour import SRGB, find_encoding
from unwire.roto.raster import draw
from unwire.shot import Key, Point, Spline

FRAME_COUNT = 2 * len(DEFECTS) + 1
# Wire width and speed (per frame), in pixels at an image width of 1920.
RIGS = {"flying": (4, 7), "still": (4, 0), "cable": (18, 4)}
SLIP_OFFSETS = (2, 0), (0, 2), (-2, 0), (0, -2)
GOOD_PSNR = 33


def read_clip(path):
    video = cv2.VideoCapture(str(path))
    frames = []
    while len(frames) < FRAME_COUNT and (frame := video.read()[1]) is not None:
        frames.append(find_encoding(SRGB).to_linear(np.ascontiguousarray(frame[..., ::-1])))
    return frames


def make_shot(directory, backgrounds, rig, grain):
    """Write the plate, matte and ground truth, and the grainless ground truth if `grain` is nonzero."""
    rng = np.random.default_rng(zlib.crc32(directory.name.encode()))
    height, width = backgrounds[0].shape[:2]
    thickness, speed = (value * max(width, height) / 1920 for value in RIGS[rig])
    xs = rng.uniform(0.3, 0.7) * width + rng.uniform(-0.1, 0.1) * width * np.array([0, 0.6, 1])
    wire_value = np.float32(rng.choice([0.02, 0.5]))
    window = Window(0, 0, width, height)
    keys = [
        Key(i, tuple(Point(x + speed * i, y * height, thickness) for x, y in zip(xs, (0, 0.4, 0.85), strict=True)))
        for i in (-1, FRAME_COUNT)
    ]
    for index, grainless in enumerate(backgrounds):
        alpha = cv2.GaussianBlur(
            draw(Spline(tuple(keys)), index, Geometry(window, window), 0.5).extract_window(window), (5, 5), 0.8
        )
        noise = cv2.GaussianBlur(rng.standard_normal(grainless.shape, np.float32), (5, 5), 0.55)
        noise *= 2 * grain / noise.std()
        plate = grainless + alpha[..., None] * (wire_value - grainless)
        images = {name: x + noise * np.sqrt(np.abs(x) / 2) for name, x in (("plate", plate), ("truth", grainless))}
        for name, image in (images | {"matte": alpha > 0} | ({"smooth": grainless} if grain else {})).items():
            write_image(directory / f"{name}.{FIRST_FRAME + index}.exr", image)


def inject_defects(shot, output_directory, grainless, slip_offset):
    """Write a result with a defect on every second frame and the ground truth between. Return {frame: defect}."""

    def read(name, frame):
        return read_image(shot / f"{name}.{frame}.exr")

    injected = {}
    output_directory.mkdir(parents=True, exist_ok=True)
    for frame in range(FIRST_FRAME, FIRST_FRAME + FRAME_COUNT):
        defect = list(DEFECTS)[(frame - FIRST_FRAME - 1) // 2]
        path = output_directory / f"injected.{frame}.exr"
        if (frame - FIRST_FRAME) % 2 == 0 or (defect == "no grain" and not grainless):
            path.symlink_to((shot / f"truth.{frame}.exr").absolute())
            continue
        defect_frame = DefectFrame(
            read("plate", frame),
            read("truth", frame),
            read("matte", frame)[..., 0] > 0,
            None,
            shift_direction=slip_offset,
        )
        defect_frame.previous_truth = read("truth", frame - 1) if defect == "frozen" else None
        defect_frame.grainless_truth = (
            read_image(str(grainless).replace("####", str(frame))) if defect == "no grain" else None
        )
        write_image(path, defect_frame.inject_defect(defect))
        injected[frame] = defect
    return injected


def measure_cpu_seconds(*arguments):
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        assert run_cli(*arguments) in (0, 1)
    return time.process_time() - start


def run_qc(shot, result, output, frames, *options):
    """Run QC, and return the findings by frame, the shot's score and the CPU seconds."""
    sources = shot / "plate.####.exr", result, "--matte", shot / "matte.####.exr"
    seconds = measure_cpu_seconds("qc", *sources, "-o", output, "--frames", ",".join(map(str, frames)), *options)
    report = json.loads((output / "qc.json").read_text())
    findings = {frame: [x for x in report["findings"] if x["frame"] == frame] for frame in frames}
    return findings, report["score"], seconds


def compute_hole_psnr(shot, result, frames):
    errors = []
    for frame in frames:
        hole = read_image(shot / f"matte.{frame}.exr")[..., 0] > 0
        files = str(result).replace("####", str(frame)), shot / f"truth.{frame}.exr"
        repaired, truth = (find_encoding(SRGB).from_linear(read_image(file)[hole], 3) for file in files)
        errors.append(repaired - truth)
    return -10 * math.log10(np.mean(np.concatenate(errors) ** 2))


def compute_spearman(first, second):
    return np.corrcoef(*(np.argsort(np.argsort(value)) for value in (first, second)))[0, 1]


def print_table(results):
    """`results` maps each kind of result to a list with the findings of each frame."""
    print("| Result | Frames | Blocked | Any finding | Image checks | Detector |\n|---|---|---|---|---|---|")
    for kind, frames in results.items():
        predicates = (
            lambda x: x["severity"] == "block",
            lambda x: True,
            lambda x: x["check"] != "detector",
            lambda x: x["check"] == "detector",
        )
        rates = (f"{np.mean([any(map(predicate, findings)) for findings in frames]):.1%}" for predicate in predicates)
        print(f"| {kind} | {len(frames)} | {' | '.join(rates)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clips", type=Path)
    parser.add_argument("--rigs", nargs="+", choices=RIGS, default=list(RIGS))
    parser.add_argument("--grain", type=float, default=0.012, help="approximate standard deviation, in display values")
    options = parser.parse_args()
    results = defaultdict(list)
    repairs = []
    seconds = np.zeros(2)
    frames = range(FIRST_FRAME, FIRST_FRAME + FRAME_COUNT)
    for clip in sorted(options.clips.glob("*.m*")) if options.clips else [None]:
        scene = None if clip else Scene(960, 540)
        images = read_clip(clip) if clip else [scene.render_frame(frame)[0] for frame in frames]
        for rig in options.rigs if len(images) == FRAME_COUNT else ():
            with tempfile.TemporaryDirectory() as temporary_directory:
                shot = Path(temporary_directory) / f"{clip.stem if clip else 'demo'}-{rig}"
                make_shot(shot, images, rig, options.grain)
                grainless = shot / "smooth.####.exr" if options.grain else None
                repaired = shot / "clean.####.exr"
                injected = inject_defects(shot, shot, grainless, SLIP_OFFSETS[len(repairs) % len(SLIP_OFFSETS)])
                for frame, findings in run_qc(shot, shot / "injected.####.exr", shot / "injected", injected)[0].items():
                    results[injected[frame]].append(findings)
                results["truth"] += run_qc(shot, shot / "truth.####.exr", shot / "truth", frames)[0].values()
                render_seconds = measure_cpu_seconds(
                    "render", shot / "plate.####.exr", "--matte", shot / "matte.####.exr", "-o", repaired
                )
                findings, score, qc_seconds = run_qc(shot, repaired, shot / "repaired", frames)
                psnr = compute_hole_psnr(shot, repaired, frames)
                results[f"repairs {'over' if psnr > GOOD_PSNR else 'under'} {GOOD_PSNR} dB"] += findings.values()
                repairs.append((score, -psnr))
                seconds += render_seconds, qc_seconds
    print_table(results)
    if len(repairs) > 2:
        rank = compute_spearman(*zip(*repairs, strict=True))
        print(f"\nSpearman of score against true error, over {len(repairs)} shots: {rank:.2f}")
    print("CPU seconds a frame: render {:.2f}, qc {:.2f}".format(*seconds / (len(repairs) * FRAME_COUNT)))


if __name__ == "__main__":
    main()
