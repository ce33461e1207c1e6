"""`unwire train`: train a model from scratch, or fine-tune one on a show's footage."""

import contextlib
import dataclasses
import importlib.util
import signal
import sys
import time
from collections.abc import Collection, Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from unwire.cli import options
from unwire.errors import InputError, MachineError

if TYPE_CHECKING:
    from unwire.training.loop import Progress, TrainingLoop


def _make_option(panel: str, metavar: str | None, text: str, *names: str, **limits: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **limits)


_net_option = partial(_make_option, "Raformer (default: as the starting model)")
_train_option = partial(_make_option, "Training")
_device_option = partial(_make_option, "Device")


_MASK_OPTIONS = ("adversarial", "teacher", "optimiser", "reuse", "workers")
"""Options that training on rendered wires does not have."""


def train(
    footage: Annotated[Path, Argument(help="Directory of wire-free sequences, movies or stills, or DAVIS or WRV2.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Run directory. Reuse it to resume.")],
    steps: Annotated[int | None, Option(metavar="N", help="Train for this many steps.")] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="Train for this long. With --steps, pause after this long.")
    ] = None,
    network: Annotated[
        str,
        Option(
            metavar="NAME",
            help="raformer repairs; refiner finds the wire in a matte; segmenter finds wires; mumpy detects repairs.",
        ),
    ] = "raformer",
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this model. Default: the bundled one.")
    ] = None,
    preset: Annotated[
        str | None,
        Option(metavar="NAME", help="Train from scratch: tiny, lean, standard or paper; for mumpy, compact or paper."),
    ] = None,
    hold_out: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Validate on paths that contain NAME. Repeatable. Default: every tenth clip."),
    ] = None,
    colourspace: options.Colourspace = None,
    depth: Annotated[int | None, _net_option("N", "Transformer layers.")] = None,
    width: Annotated[int | None, _net_option("N", "Channels in a token; a multiple of 32.")] = None,
    alpha: Annotated[float | None, _net_option("FRACTION", "Windows that RAA keeps: 0.125, 0.25 or 0.5.")] = None,
    raa: Annotated[str | None, _net_option("MODE", "stack, frame (not across time), random or off.")] = None,
    placement: Annotated[
        str | None, _net_option("MODE", "Kept windows: in-place, or repacked as in the paper.")
    ] = None,
    sfa: Annotated[bool | None, _net_option(None, "Soft Feature Alignment.", "--sfa/--no-sfa")] = None,
    masks: Annotated[
        str | None, _train_option("KIND", "rendered wires (the default for a see-through model), wire or polygon.")
    ] = None,
    loss: Annotated[str, _train_option("NAME", "standard, or paper: L1 and T-PatchGAN; for mumpy, SGD.")] = "standard",
    adversarial: Annotated[float | None, _train_option("WEIGHT", "Of T-PatchGAN's loss. Default: by --loss.")] = None,
    teacher: Annotated[str | None, _train_option("MODEL", "Distil this model into a smaller one.")] = None,
    optimiser: Annotated[str | None, _train_option("NAME", "adamw (the default) or muon.")] = None,
    reuse: Annotated[int | None, _train_option("N", "Train on each tile in N orientations.")] = None,
    batch: Annotated[int | None, _train_option("N", "Tiles in a step. Default: 8, or 12 for mumpy.")] = None,
    donors: Annotated[int | None, _train_option("N", "Reference frames for a tile. Default: 6.")] = None,
    crop_size: Annotated[int | None, _train_option("PX", "Default: 96 for refiner, 256 for segmenter.")] = None,
    examples: Annotated[int | None, _train_option("N", "Training examples for mumpy. Default: 7000.")] = None,
    rate: Annotated[float | None, _train_option("RATE", "Default: 1e-4, or 1e-3 with --preset or mumpy.")] = None,
    seed: Annotated[int, _train_option("N", "The same seed gives the same run.")] = 0,
    judge_every: Annotated[int, _train_option("STEPS", "Between scores on held-out footage.", min=1)] = 500,
    judge_scenes: Annotated[int, _train_option("N", "Held-out scenes to score, of 8 tiles each.", min=0)] = 32,
    device: Annotated[str, _device_option("NAME", "auto, cpu or cuda.")] = "auto",
    threads: Annotated[int | None, _device_option("N", "Default: every core.", min=1, max=1024)] = None,
    workers: Annotated[int, _device_option("N", "Processes that make samples; a GPU needs some.", min=0)] = 0,
    memory: Annotated[float, _device_option("GB", "For footage, which is cropped and thinned to fit.")] = 4.0,
    bfloat16: Annotated[
        bool | None, _device_option(None, "Default: where the hardware has it.", "--bfloat16/--float32")
    ] = None,
    compile_kernels: Annotated[
        bool, _device_option(None, "Compile the step on rendered wires first. For a GPU.", "--compile")
    ] = False,
) -> None:
    """Fine-tune a network on your own footage, or train one from scratch. Writes DIR/model.onnx."""
    required = "torch", "onnx", "onnxscript", "tensorboard"
    if missing := [name for name in required if not importlib.util.find_spec(name)]:
        raise MachineError(f"training needs {', '.join(missing)}; run `python install.py --train`")
    from unwire.training.device_config import DeviceConfig
    from unwire.training.settings import LOSSES, Budget

    budget = Budget(steps=steps, minutes=minutes)
    if preset and start_from:
        raise InputError("--preset trains from scratch and --from fine-tunes a model; give one of them")
    config = {"depth": depth, "width": width, "alpha": alpha, "raa": raa, "placement": placement, "sfa": sfa}
    recipe = {"masks": masks, "adversarial": adversarial, "donors": donors, "teacher": teacher}
    recipe |= {"optimiser": optimiser, "reuse": reuse}
    network_options: dict[str, dict[str, Any]] = {
        "raformer": config | recipe | {"workers": workers or None},
        "mumpy": {"examples": examples},
        "refiner": {"crop_size": crop_size},
        "segmenter": {"crop_size": crop_size},
    }
    _check_choice("--network", network, network_options)
    _check_choice("--loss", loss, LOSSES)
    for other, values in network_options.items():
        for name, value in values.items():
            if value is not None and name not in network_options[network]:
                raise InputError(f"--{name.replace('_', '-')} is for --network {other}")
    device_config = DeviceConfig(
        device=device, threads=threads, workers=workers, bfloat16=bfloat16, compile_kernels=compile_kernels
    )
    common = {"batch": batch, "rate": rate, "seed": seed, "colourspace": colourspace, "memory": memory}
    overrides = common | {"hold_out": tuple(hold_out or ())} | network_options[network]
    if network in ("refiner", "segmenter"):
        run = _open_unet(network, footage, output, device_config, preset, start_from, overrides)
    else:
        open_run = _open_mumpy if network == "mumpy" else _open_raformer
        run = open_run(footage, output, device_config, preset, start_from, loss, overrides)
    events = run.run_training(budget, validation_interval=judge_every, validation_scene_count=judge_scenes)
    if not _show_progress(events):
        print(f"Stopped at step {run.trainer.steps}; the same command resumes")
        raise typer.Exit(130)
    if run.history and run.history[-1][1] < run.history[0][1]:
        print("note: on the held-out footage this model is worse than the one that it started from")
    if network == "raformer" and run.settings.network.raa == "random":
        print("No model is exported: --raa random is not deterministic")
    elif network in ("refiner", "segmenter"):
        print(f"Wrote {run.export_model()}")
    else:
        print(f"Wrote {run.export_model()}; {'detect' if network == 'mumpy' else 'render'} with it by --model")


def _open_raformer(
    footage: Path,
    output: Path,
    device_config: Any,
    preset: str | None,
    model: str | None,
    loss: str,
    overrides: dict[str, Any],
) -> TrainingLoop[Any]:
    from unwire.networks.config import PRESETS
    from unwire.runtime.model import compute_model_digest
    from unwire.runtime.raformer import BUNDLED_MODEL_PATHS
    from unwire.training.export import load
    from unwire.training.run import RaformerRun
    from unwire.training.settings import LOSSES, TrainingSettings

    _check_choice("--preset", preset, PRESETS)
    start = None if preset else load(Path(model or BUNDLED_MODEL_PATHS["final"]))
    config = start.config if start else PRESETS[str(preset)]
    recipe = _load_recipe(output)
    # A resumed run keeps its saved config, even if the bundled model has changed since.
    if not (preset or model) and recipe.get("network", {}).keys() == dataclasses.asdict(config).keys():
        config = _apply_overrides(config, recipe["network"])
    if start and overrides["width"] not in (None, config.width):
        raise InputError(f"the starting model's width is {config.width}; to change it, add --preset")
    mask_options = [name for name in _MASK_OPTIONS if overrides[name] is not None] + ["loss"] * (loss != "standard")
    if overrides["masks"] == "rendered" and mask_options:
        raise InputError(f"--{mask_options[0]} is for --masks wire or polygon")
    is_rendered_default = config.see_through and not (overrides["masks"] or mask_options or "masks" in recipe)
    config = _apply_overrides(dataclasses.replace(config, strips=False), overrides)
    # Training on masks leaves a model's see-through layers as they are.
    if overrides["masks"] == "rendered" or is_rendered_default:
        from unwire.training.wires.run import WireRun, WireSettings

        has_strips = recipe.get("network", {}).get("strips", config.placement == "in-place")
        config = dataclasses.replace(config, see_through=True, strips=has_strips)
        settings = WireSettings(kind="raformer", network=config, rate=1e-4 if start else 1e-3)
        return WireRun(footage, output, _apply_overrides(settings, overrides), start, device_config)
    losses = _apply_overrides(LOSSES[loss], overrides)
    defaults = TrainingSettings(network=config, losses=losses, rate=1e-4 if start else 1e-3)
    teacher = None
    if name := overrides["teacher"]:
        teacher, overrides["teacher"] = load(Path(name)), compute_model_digest(Path(name))
    return RaformerRun(footage, output, _apply_overrides(defaults, overrides), start, device_config, teacher)


def _open_unet(
    kind: str,
    footage: Path,
    output: Path,
    device_config: Any,
    preset: str | None,
    model: str | None,
    overrides: dict[str, Any],
) -> TrainingLoop[Any]:
    from unwire.networks.config import REFINER_PRESETS, SEGMENTER_PRESETS
    from unwire.runtime.model import WEIGHTS_DIRECTORY
    from unwire.runtime.pytorch.loading import load_refiner, load_segmenter
    from unwire.training.wires.run import WireRun, WireSettings

    presets = REFINER_PRESETS if kind == "refiner" else SEGMENTER_PRESETS
    _check_choice("--preset", preset, presets)
    load_model = load_refiner if kind == "refiner" else load_segmenter
    start = None if preset else load_model(Path(model or WEIGHTS_DIRECTORY / f"{kind}.onnx"))
    config = start.config if start else presets[str(preset)]
    has_strips = kind == "refiner"
    config = dataclasses.replace(config, strips=_load_recipe(output).get("network", {}).get("strips", has_strips))
    defaults = WireSettings(kind=kind, network=config, rate=1e-4 if start else 1e-3)
    return WireRun(footage, output, _apply_overrides(defaults, overrides), start, device_config)


def _open_mumpy(
    footage: Path,
    output: Path,
    device_config: Any,
    preset: str | None,
    model: str | None,
    loss: str,
    overrides: dict[str, Any],
) -> TrainingLoop[Any]:
    from unwire.networks.mumpy.config import PRESETS
    from unwire.runtime.detector import BUNDLED_MODEL_PATH
    from unwire.training.detector.export import load
    from unwire.training.detector.run import DetectorRun
    from unwire.training.detector.settings import DetectorSettings

    _check_choice("--preset", preset, PRESETS)
    start = None if preset else load(Path(model or BUNDLED_MODEL_PATH))
    defaults = DetectorSettings(network=start.config if start else PRESETS[str(preset)], paper=loss == "paper")
    return DetectorRun(footage, output, _apply_overrides(defaults, overrides), start, device_config)


def _load_recipe(output: Path) -> dict[str, Any]:
    """Return the settings of the run to resume in `output`, or none."""
    from unwire.training import checkpoint
    from unwire.training.loop import CHECKPOINT_FILE_NAME

    path = output / CHECKPOINT_FILE_NAME
    return checkpoint.load(path)["recipe"] if path.exists() else {}


def _check_choice(option: str, name: str | None, choices: Collection[str]) -> None:
    if name is not None and name not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {name}")


def _apply_overrides(defaults: Any, overrides: dict[str, Any]) -> Any:
    """Return the dataclass `defaults` with its fields replaced by the `overrides` that are not None."""
    given = {name: value for name, value in overrides.items() if value is not None and hasattr(defaults, name)}
    return dataclasses.replace(defaults, **given)


def _show_progress(events: Generator[Progress]) -> bool:
    """Display `events`. Return False if SIGINT or SIGTERM stopped the run, which happens between two steps."""
    from rich import progress

    signals: list[int] = []
    is_terminal = sys.stdout.isatty()
    last_print_time = time.monotonic()
    columns = ("{task.description}", progress.BarColumn(), progress.TimeRemainingColumn(), "left")
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress.Progress(*columns, speed_estimate_period=300)) if is_terminal else None
        task = bar.add_task("reading footage", total=1) if bar else None
        for index, event in enumerate(stack.enter_context(contextlib.closing(events))):
            if index == 0:  # There is no state to save before the first event.
                for signal_number in (signal.SIGINT, signal.SIGTERM):
                    previous = signal.signal(signal_number, lambda received, _: signals.append(received))
                    stack.callback(signal.signal, signal_number, previous)
            if signals:
                return False
            description = "making examples" if event.loss is None else f"step {event.step}, loss {event.loss:.4f}"
            if event.message:
                print(event.message, flush=True)
            elif bar and task is not None:
                bar.update(task, completed=event.budget_fraction, description=description)
            elif time.monotonic() - last_print_time > 60:
                print(f"{description}: {event.budget_fraction:.0%}", flush=True)
                last_print_time = time.monotonic()
    return True
