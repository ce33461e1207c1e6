"""Measure how well paint from one frame repairs a patch that is pinned to a moving subject and hidden in every frame.

python -m benchmarks.paint SHOT:X,Y,WIDTH,HEIGHT... [--frame 1012] [--distance 4] [--engine dobi] [--pictures DIRECTORY]

Each SHOT is a directory of truth.####.exr. X,Y is the centre of the patch on the painted frame. The patch is pinned by
the optical flow of the unhidden frames, and the paint is the truth of the painted frame. Grain is off.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.io_baseline import read
from unwire.imaging.window import Geometry, Window
from unwire.metrics.pixels import compute_mse, compute_psnr
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.write import write_exr
from unwire.render import open_shot, render
from unwire.shot import CleanPlate

CROP_MARGIN = 160
PATCH_COLOUR = (0.6, 0.5, 0.05)


def convert_to_display(linear_rgb):
    return find_encoding(SRGB).from_linear(linear_rgb.astype(np.float32), 3)


def pin_patch(images: dict, frame: int, patch) -> dict:
    """Return the patch's mask on each frame of `images`. It moves by the similarity that fits the flow under it."""
    x, y, width, height = patch
    greys = {
        number: (255 * convert_to_display(image[..., 1:2].repeat(3, 2))[..., 0].clip(0, 1)).astype(np.uint8)
        for number, image in images.items()
    }
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def draw_mask(corners):
        return cv2.fillConvexPoly(np.zeros_like(greys[frame]), np.rint(corners).astype(np.int32), 1) > 0

    start = (x, y) + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    masks = {frame: draw_mask(start)}
    for step in (-1, 1):
        number, corners = frame, start
        while number + step in images and masks[number].sum() > 8:
            points = np.argwhere(masks[number])[:, ::-1].astype(np.float32)
            moved = points + solver.calc(greys[number], greys[number + step], None)[masks[number]]
            matrix = cv2.estimateAffinePartial2D(points, moved, method=cv2.LMEDS)[0]
            # The patch keeps its size.
            linear = matrix[:, :2] / np.hypot(*matrix[:, 0])
            centre = corners.mean(axis=0)
            corners = (corners - centre) @ linear.T + matrix @ (*centre, 1)
            number += step
            masks[number] = draw_mask(corners)
    return masks


def write_channels(path: Path, pixels, names: str) -> None:
    window = Window(0, 0, pixels.shape[1], pixels.shape[0])
    planes = np.atleast_3d(pixels).astype(np.float16).transpose(2, 0, 1)
    write_exr(path, dict(zip(names, map(np.ascontiguousarray, planes), strict=True)), Geometry(window, window), {})


def write_patch_shot(directory: Path, images: dict, masks: dict, frame: int) -> tuple[dict, dict]:
    """Write the plate, matte and paint, cropped around the patch's path. Return the cropped `images` and `masks`."""
    x, y, width, height = cv2.boundingRect(np.any(list(masks.values()), axis=0).view(np.uint8))
    rows = slice(max(0, y - CROP_MARGIN), y + height + CROP_MARGIN)
    columns = slice(max(0, x - CROP_MARGIN), x + width + CROP_MARGIN)
    images = {number: images[number][rows, columns] for number in masks}
    masks = {number: mask[rows, columns] for number, mask in masks.items()}
    for number, mask in masks.items():
        write_channels(
            directory / f"plate.{number}.exr", np.where(mask[..., None], PATCH_COLOUR, images[number]), "RGB"
        )
        write_channels(directory / f"matte.{number}.exr", mask, "A")
    write_channels(directory / "paint.exr", images[frame], "RGB")
    return images, masks


def measure_patch(images: dict, frame: int, patch, engine: str, picture_path: Path | None) -> tuple[dict, list]:
    """Return the hole PSNR without and with paint by frame offset, and the CPU seconds per frame of the two renders."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        images, masks = write_patch_shot(directory, images, pin_patch(images, frame, patch), frame)
        shot = open_shot(directory / "plate.####.exr", matte=directory / "matte.####.exr", engine=engine)
        shot = replace(shot, settings=replace(shot.settings, grow=0, grain="off", removal="all"))
        frames = sorted(number for number, mask in masks.items() if number != frame and mask.any())
        results, seconds = [], []
        for index, clean_plates in enumerate([(), (CleanPlate(directory / "paint.exr", frame),)]):
            start = time.process_time()
            output = directory / f"clean{index}.####.exr"
            paths = render(replace(shot, output=output, clean_plates=clean_plates), frames=frames, threads=1)
            seconds.append((time.process_time() - start) / len(frames))
            results.append({number: read(path)[1] for number, path in zip(frames, paths, strict=True)})
    scores, columns = {}, []
    for number in frames:
        *repairs, truth = (convert_to_display(item[number]) for item in (*results, images))
        scores[number - frame] = [compute_psnr(compute_mse((repair - truth)[masks[number]])) for repair in repairs]
        centre = tuple(np.argwhere(masks[number]).mean(axis=0)[::-1].round())
        columns.append(np.vstack([cv2.getRectSubPix(image, (120, 80), centre) for image in (*repairs, truth)]))
    if picture_path:
        cv2.imwrite(str(picture_path), (255 * np.hstack(columns)[..., ::-1].clip(0, 1)).astype(np.uint8))
    return scores, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patches", nargs="+", metavar="SHOT:X,Y,WIDTH,HEIGHT")
    parser.add_argument("--frame", type=int, default=1012, help="the painted frame")
    parser.add_argument("--distance", type=int, default=4, help="frames to measure on each side")
    parser.add_argument("--engine", default="raformer")
    parser.add_argument("--pictures", type=Path, help="write rows of no paint, paint and truth here")
    options = parser.parse_args()
    distances = range(1, options.distance + 1)
    print("| Patch | No paint, dB | Gain, dB | " + " | ".join(f"At {n}" for n in distances) + " | Worst frame |")
    print("|---" * (4 + len(distances)) + "|")
    rows, timings = [], []
    for index, text in enumerate(options.patches):
        name, _, numbers = text.rpartition(":")
        frames = range(options.frame - options.distance, options.frame + options.distance + 1)
        images = {number: read(Path(name, f"truth.{number}.exr"))[1][..., :3] for number in frames}
        picture_path = options.pictures and options.pictures / f"patch{index}.png"
        patch = [float(number) for number in numbers.split(",")]
        scores, seconds = measure_patch(images, options.frame, patch, options.engine, picture_path)
        gains = {offset: painted - unpainted for offset, (unpainted, painted) in scores.items()}
        by_distance = [np.mean([gain for offset, gain in gains.items() if abs(offset) == n]) for n in distances]
        baseline = np.mean([score[0] for score in scores.values()])
        rows.append([baseline, np.mean(list(gains.values())), *by_distance, min(gains.values())])
        timings.append(seconds)
        print(f"| {Path(name).name}:{numbers} | " + " | ".join(f"{value:.1f}" for value in rows[-1]) + " |", flush=True)
    totals = [*np.mean(rows, axis=0)[:-1], np.min(rows, axis=0)[-1]]
    print("| All | " + " | ".join(f"{value:.2f}" for value in totals) + " |")
    print("Median CPU seconds per frame: {:.2f} without paint, {:.2f} with it".format(*np.median(timings, axis=0)))


if __name__ == "__main__":
    main()
