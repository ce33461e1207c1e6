"""Measure the accuracy and run time of `unwire segment` with 4 example frames. See docs/segment.md.

    python -m benchmarks.segment DIRECTORY [CASE...]

A case is CLIP:OBJECT, or CLIP:OBJECT:WIDTH for scene-linear EXRs scaled to that width. CLIP names shared footage or a
movie in DIRECTORY. The object is composited over it, so the ground-truth matte is known.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measurement import describe_hardware, measure_call, run_in_new_process
from tests.shared import SHARED_DIRECTORY
from unwire.imaging.window import Geometry, Window
from unwire.metrics.mattes import Confusion, MatteEvaluation
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.matte import Matte
from unwire.plates.write import write_exr

FOOTAGE = SHARED_DIRECTORY / "footage" / "train"
CASES = [
    "intel_person_b:walker",
    "sam2_default_juggle_160:camouflage",
    "sam2_blocks_200:truss",
    "sam2_dog_020:ball",
    "sam2_dog_180:figure:2048",
    "highway:figure",
]
FIRST, MAX_FRAMES, EXAMPLE_COUNT, SUBFRAMES = 1001, 36, 4, 4
_SPRITE_SIZE = 512  # in pixels

# Sprite size in frame heights, total rotation in degrees, horizontal travel in frame widths, and the texture image. A
# camouflaged object is textured with the clip itself.
OBJECTS = {
    "figure": (0.75, 30, 0.6, "kodak_5"),
    "ball": (0.06, 300, 0.8, "kodak_23"),
    "truss": (0.7, 50, 0.5, "kodak_1"),
    "camouflage": (0.35, 60, 0.6, None),
}


def read_clip(path):
    movie = cv2.VideoCapture(str(path))
    frames = []
    while len(frames) < MAX_FRAMES and (frame := movie.read()[1]) is not None:
        frames.append(frame)
    return frames


def draw_shape(object_name, time):
    """Return the object's alpha at a `time` from 0 to 1."""
    sprite = np.zeros((_SPRITE_SIZE, _SPRITE_SIZE), np.uint8)

    def draw_bar(start, end, width):
        cv2.line(sprite, *((round(point.real), round(point.imag)) for point in (start, end)), 255, width, cv2.LINE_AA)

    if object_name == "figure":
        draw_bar(256 + 170j, 256 + 280j, 90)
        draw_bar(256 + 85j, 256 + 95j, 62)
        for phase, (joint, angle) in enumerate(
            [(225 + 160j, 2.4), (287 + 160j, 0.7), (235 + 300j, 1.8), (277 + 300j, 1.3)]
        ):
            for length, width in ((90, 36), (85, 26)):
                angle += 0.5 * np.sin(11 * time + 2 * phase + length)
                draw_bar(joint, joint := joint + length * np.exp(1j * angle), width)
    elif object_name == "truss":
        for y in (216j, 296j):
            draw_bar(20 + y, 492 + y, 12)
        for bay in range(6):
            draw_bar(20 + 78 * bay + (216j, 296j)[bay % 2], 98 + 78 * bay + (296j, 216j)[bay % 2], 8)
    else:
        angles = np.linspace(0, 2 * np.pi, 90)
        radii = 200 + (object_name != "ball") * (
            28 * np.sin(3 * angles + 6 * time) + 18 * np.sin(5 * angles - 4 * time)
        )
        cv2.fillPoly(sprite, [np.int32(256 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))], 255)
    return sprite / np.float32(255)


def composite_object(frames, object_name):
    """Yield (image, alpha) for each frame, with the object motion-blurred, relit and grained over it."""
    height, width = frames[0].shape[:2]
    size, rotation, travel, photograph = OBJECTS[object_name]
    texture = frames[0][-height // 2 :, -height // 2 :]
    if photograph:
        texture = cv2.imread(str(FOOTAGE / "stills" / f"{photograph}.jpg"))
    texture = cv2.resize(texture, (_SPRITE_SIZE, _SPRITE_SIZE), interpolation=cv2.INTER_AREA)
    rng = np.random.default_rng(0)
    for number, frame in enumerate(frames):
        total = np.zeros((height, width, 4), np.float32)
        for time in (number + np.linspace(-0.2, 0.2, SUBFRAMES)) / (len(frames) - 1):
            scale = size * height / _SPRITE_SIZE * (1 + 0.15 * np.sin(5 * time))
            matrix = cv2.getRotationMatrix2D((256, 256), rotation * (time - 0.5), scale)
            matrix[:, 2] += width * (0.5 + travel * (time - 0.5)) - 256, height * (0.55 + 0.12 * np.sin(7 * time)) - 256
            alpha = draw_shape(object_name, time)[..., None]
            layer = np.dstack([texture * alpha * np.float32(1 + 0.12 * np.sin(9 * time)), alpha])
            total += cv2.warpAffine(cv2.GaussianBlur(layer, (0, 0), 0.4 / scale), matrix, (width, height))
        colour, alpha = total[..., :3] / SUBFRAMES, total[..., 3] / SUBFRAMES
        image = frame * (1 - alpha[..., None]) + colour + 2 * rng.standard_normal(frame.shape, np.float32)
        yield image.round().clip(0, 255).astype(np.uint8), alpha


def compute_difference_keys(frames):
    """Yield (image, alpha), where alpha is a difference key against the first frame, which must be empty."""
    background = cv2.GaussianBlur(frames[0], (0, 0), 1)
    for frame in frames:
        key = cv2.absdiff(cv2.GaussianBlur(frame, (0, 0), 1), background).max(axis=2) > 45
        yield frame, cv2.medianBlur(key.view(np.uint8), 7).astype(np.float32)


def score_background_subtraction(images, truths):
    """Return the baseline F-measure: distance from the shot's median, at the best threshold."""
    background = np.median(images, axis=0).astype(np.uint8)
    distances = np.array([cv2.GaussianBlur(cv2.absdiff(image, background).max(axis=2), (0, 0), 1) for image in images])
    return max(
        Confusion.from_masks(distances > threshold, truths).compute_metrics()["f_measure"]
        for threshold in range(5, 100, 5)
    )


def write_case(directory, movie, object_name, width=None):
    """Write the shot. Return the plate's pattern, the frames without an example, and their baseline F-measure."""
    frames = read_clip(movie)
    pairs = dict(
        enumerate(
            compute_difference_keys(frames) if object_name == "walker" else composite_object(frames, object_name), FIRST
        )
    )
    # Examples are evenly spaced over the frames where the object is visible.
    visible_frames = [number for number, (_, alpha) in pairs.items() if alpha.any()]
    example_frames = {
        visible_frames[round((part + 0.5) * len(visible_frames) / EXAMPLE_COUNT)] for part in range(EXAMPLE_COUNT)
    }
    test_frames = [number for number in pairs if number not in example_frames]
    baseline = score_background_subtraction(
        [pairs[number][0] for number in test_frames], np.array([pairs[n][1] > 0.5 for n in test_frames])
    )
    directory.mkdir(parents=True, exist_ok=True)
    for number, (image, alpha) in pairs.items():
        if width:
            size = int(width), int(width) * alpha.shape[0] // alpha.shape[1]
            image = cv2.resize(image, size)
            alpha = cv2.resize(alpha, size)
            window = Window(0, 0, *size)
            planes = np.moveaxis(find_encoding(SRGB).to_linear(image).astype(np.float16), 2, 0)
            channels = dict(zip("BGR", planes, strict=True))
            write_exr(directory / f"plate.{number}.exr", channels, Geometry(window, window), {})
        else:
            cv2.imwrite(str(directory / f"plate.{number}.png"), image)
        for name in ("example", "truth")[number not in example_frames :]:
            cv2.imwrite(str(directory / f"{name}.{number}.png"), (255 * alpha).round().astype(np.uint8))
    return directory / f"plate.####.{'exr' if width else 'png'}", test_frames, baseline


def run_segment(*arguments):
    subprocess.run([sys.executable, "-m", "unwire", "segment", *arguments], stdout=subprocess.DEVNULL, check=True)


def measure_case(root, case, options):
    clip, *rest = case.split(":")
    if not (movies := [*root.glob(f"{clip}.*"), *FOOTAGE.glob(f"clips/{clip}.*")]):
        return f"| {case} | no such clip in {root} or {FOOTAGE} |"
    directory = root / case.replace(":", "_")
    # A child's peak memory starts at its parent's.
    plate, test_frames, baseline = run_in_new_process(write_case, directory, movies[0], *rest)
    output = directory / "learned.####.exr"
    cost = run_in_new_process(
        measure_call,
        partial(run_segment, plate, "--examples", directory / "example.####.png", "-o", output, *options),
        False,
    )
    evaluation = MatteEvaluation(output, Matte(directory / "truth.####.png"), test_frames)
    worst = min(score.f_measure for score in evaluation.steps() if score.f_measure is not None)
    metrics = [evaluation.summary()[name] for name in ("f_measure", "precision", "sensitivity")]
    scores = [f"{metric or 0:.3f}" for metric in (*metrics, worst, baseline)]
    costs = [f"{cost.get(name, 0):.0f}" for name in ("seconds", "cpu_seconds", "peak_mb")]
    return f"| {' | '.join([case, *scores, *costs])} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `unwire segment`.")
    parser.add_argument("directory", type=Path, help="The shots and their mattes are left here.")
    parser.add_argument("cases", nargs="*", default=CASES)
    arguments, options = parser.parse_known_args()
    print(describe_hardware())
    print("| Case | F-measure | Precision | Sensitivity | Worst frame | Subtraction | Seconds | CPU seconds | MB |")
    for case in arguments.cases:
        print(measure_case(arguments.directory, case, options), flush=True)
