"""`unwire evaluate`: score a repair or a matte against ground truth."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from unwire.cli import options
from unwire.errors import InputError

_METRIC_FORMATS = {
    "psnr": "PSNR       {:.2f} dB",
    "psnr_star": "PSNR*      {:.2f} dB",
    "hole_psnr": "hole PSNR  {:.2f} dB",
    "ssim": "SSIM       {:.4f}",
    "rmse": "RMSE       {:.2f}",
    "hole_rmse": "hole RMSE  {:.2f}",
    "flicker": "flicker    {:.2f}",
    "lpips": "LPIPS      {:.4f}",
    "vfid": "VFID       {:.4f}",
    "miou": "mIoU       {:.3f}",
    "f1": "F1         {:.3f}",
    "frame_auc": "frame AUC  {:.3f}",
    "sensitivity": "sensitivity {:.4f}",
    "specificity": "specificity {:.4f}",
    "precision": "precision   {:.4f}",
    "f_measure": "F-measure   {:.4f}",
    "fpr": "FPR         {:.4f}",
    "fnr": "FNR         {:.4f}",
    "mcc": "MCC         {:.4f}",
    "accuracy": "accuracy    {:.4f}",
}


def _make_option(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Detector")


def evaluate(
    result: Annotated[str, Argument(help="The repaired sequence, such as clean.####.exr.")],
    truth: Annotated[str, Argument(help="The ground-truth sequence.")],
    matte: options.Matte = None,
    matte_channel: options.MatteChannel = None,
    matte_offset: options.MatteOffset = 0,
    frames: options.Frames = None,
    colourspace: options.Colourspace = None,
    layer: options.Layer = None,
    lpips: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Add LPIPS. Pass twice: the backbone's and the LPIPS weights.")
    ] = None,
    vfid: Annotated[Path | None, Option(metavar="FILE", help="Add VFID, from these I3D weights.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, including per-frame metrics.")] = False,
    segmentation: Annotated[
        bool, Option("--segmentation", help="Both sequences are mattes: report F-measure, MCC and related metrics.")
    ] = False,
    detector: Annotated[bool, _make_option(None, "Score the detector: mIoU, F1 and frame AUC.", "--detector")] = False,
    jpeg: Annotated[int | None, _make_option("QUALITY", "Compress every frame first.")] = None,
    noise: Annotated[
        float | None, _make_option("SNR", "Add Gaussian noise first, this many dB below the signal.")
    ] = None,
    without: Annotated[
        list[str] | None, _make_option("PART", "Disable dwti, or the spatial, middle or temporal view. Repeatable.")
    ] = None,
    model: Annotated[Path | None, _make_option("FILE", "From `unwire train --network mumpy`.")] = None,
) -> None:
    """Score a repair against ground truth: PSNR, PSNR*, SSIM, RMSE and flicker. Or score a matte, or the detector."""
    from unwire.concurrency import get_core_count, open_thread_pool
    from unwire.metrics import Evaluation, MatteEvaluation
    from unwire.metrics.degradation import Degradation
    from unwire.metrics.detection import DetectorEvaluation
    from unwire.plates.matte import Matte
    from unwire.runtime.detector import Detector

    if not detector and (jpeg, noise, without, model) != (None,) * 4:
        raise InputError("--jpeg, --noise, --without and --model need --detector")
    if segmentation:
        if matte or lpips or vfid or detector or colourspace or layer:
            raise InputError("--segmentation takes only --frames, --json, --matte-channel and --matte-offset")
        expected = Matte(truth, channel=matte_channel, offset=matte_offset)
        mattes = MatteEvaluation(result, expected, options.parse_frame_option(frames))
        _print_scores(mattes, mattes.steps(), as_json, "mcc", "some metrics are undefined: a matte is all 0 or all 1")
        return
    hole = Matte(matte, channel=matte_channel, offset=matte_offset) if matte else None
    inputs: dict[str, Any] = {"frames": options.parse_frame_option(frames), "colourspace": colourspace, "layer": layer}
    if not detector:
        evaluation = Evaluation(result, truth, hole, lpips_weights=lpips, vfid_weights=vfid, **inputs)
        reason = "the matte is empty on these frames" if matte else "they need --matte"
        _print_scores(evaluation, evaluation.steps(), as_json, "hole_psnr", f"no PSNR*, hole PSNR or flicker: {reason}")
        return
    if lpips or vfid:
        raise InputError("--lpips and --vfid score a repair, and --detector scores the detector; use two runs")
    if not hole:
        raise InputError("--detector needs --matte, which marks the repaired pixels")
    network = Detector(model, without=without or ())
    detection = DetectorEvaluation(result, truth, hole, network, degradation=Degradation(noise, jpeg), **inputs)
    with open_thread_pool(get_core_count(None)) as executor:
        steps = detection.steps(executor.map)
        _print_scores(detection, steps, as_json, "miou", "no metrics: the matte is empty on these frames")


def _print_scores(evaluation: Any, steps: Iterator[Any], as_json: bool, main_metric: str, note: str) -> None:
    """Run `steps` and print the summary. `note` is printed if `main_metric` is undefined."""
    from rich.console import Console
    from rich.progress import track

    total = len(evaluation.frames)
    console = Console(stderr=True)
    scores = list(track(steps, "scoring", total, console=console, transient=True) if sys.stderr.isatty() else steps)
    summary = evaluation.summary()
    if as_json:
        print(json.dumps({"format": 1, **summary, "frames": [score._asdict() for score in scores]}, indent=1))
        return
    print("frames".ljust(_METRIC_FORMATS[main_metric].index("{")), total, sep="")
    for name, value in summary.items():
        if value is not None:
            print(_METRIC_FORMATS[name].format(value))
    if summary[main_metric] is None:
        print(f"note: {note}")
