"""Reduced versions of the Raformer paper's Tables IV to VI, and the effect of RAA on a trained model.

    python benchmarks/ablations.py FOOTAGE [--hold-out NAME]... [--steps N] [--only tables|model]

Each row trains the tiny preset from scratch, on the same tiles for the same number of steps.
"""

import argparse
import dataclasses
import functools
from pathlib import Path

from unwire.networks.config import PRESETS
from unwire.networks.raformer import Raformer
from unwire.runtime.raformer import BUNDLED_MODEL_PATHS
from unwire.training.device_config import DeviceConfig
from unwire.training.export import load
from unwire.training.footage import load_clips
from unwire.training.samples import TILES_PER_SCENE, BatchDataset
from unwire.training.settings import LOSSES, TrainingSettings
from unwire.training.sources import find_sources, split_validation_sources
from unwire.training.trainer import RaformerTrainer
from unwire.training.validation import compute_scene_psnrs, make_validation_tiles

BATCH_SIZE, SCENE_COUNT, ROUND_COUNT = 4, 16, 16
"""Rounds are cached and repeated, because generating tiles costs as much as training on them."""
VALIDATION_SCENES, PINNED_SCENES = 64, 16

REPACKED = {"placement": "repacked"}
# Overrides of the network config and of the settings. The first row is the baseline.
ROWS = {
    "RAA in place and SFA, alpha 1/2, wire masks": ({}, {}),
    "The same, another seed": ({}, {"seed": 1}),
    "IV: no RAA, no SFA": ({"raa": "off"}, {}),
    "IV: repacked RAA within each frame, no SFA": (REPACKED | {"raa": "frame", "sfa": False}, {}),
    "IV: repacked RAA, no SFA": (REPACKED | {"sfa": False}, {}),
    "IV: repacked RAA and SFA": (REPACKED, {}),
    "IV: RAA in place, no SFA": ({"sfa": False}, {}),
    "IV: in place, windows kept at random": ({"raa": "random"}, {}),
    "V: alpha 1/4": ({"alpha": 0.25}, {}),
    "V: alpha 1/8": ({"alpha": 0.125}, {}),
    "VI: polygon masks": ({}, {"masks": "polygon"}),
    "The paper's loss": ({}, {"losses": LOSSES["paper"]}),
}


def print_table(title, rows):
    """Print `rows` of (name, per-scene PSNRs), with the mean and standard error of the difference from the first."""
    print(f"\n| {title} | Hole PSNR, dB | Against the first row |\n|---|---|---|")
    baseline = None
    for name, psnrs in rows:
        gain = None if baseline is None else psnrs - baseline
        change = "" if gain is None else f"{gain.mean():+.2f} ± {gain.std() / len(gain) ** 0.5:.2f}"
        print(f"| {name} | {psnrs.mean():.2f} | {change} |", flush=True)
        baseline = psnrs if baseline is None else baseline


def run_ablations(clips, validation_tiles, steps, device_config):
    device = device_config.initialise_device()
    steps_per_round = SCENE_COUNT * TILES_PER_SCENE // BATCH_SIZE

    @functools.cache
    def get_tiles(masks, index):
        return BatchDataset(clips, SCENE_COUNT, reference_count=6, masks=masks, seed=0)[index]

    for name, (network_changes, settings_changes) in ROWS.items():
        config = dataclasses.replace(PRESETS["tiny"], **network_changes)
        settings = TrainingSettings(network=config, batch=BATCH_SIZE, rate=2e-3, **settings_changes)
        trainer = RaformerTrainer(settings, None, device, bfloat16=device_config.uses_bfloat16(device))
        for step in range(steps):
            index, batch_index = divmod(step, steps_per_round)
            rows = slice(batch_index * BATCH_SIZE, (batch_index + 1) * BATCH_SIZE)
            trainer.step(get_tiles(settings.masks, index % ROUND_COUNT).select_rows(rows, device), step / steps)
        yield name, compute_scene_psnrs(trainer.average, validation_tiles)


def evaluate_model(path, validation_tiles):
    trained = load(path).eval()
    yield "As trained", compute_scene_psnrs(trained, validation_tiles)
    network = Raformer(dataclasses.replace(trained.config, raa="random")).eval()
    network.load_state_dict(trained.state_dict())
    yield "Windows kept at random", compute_scene_psnrs(network, validation_tiles)
    holes = validation_tiles.holes.clone()
    holes[:, 1:] = True
    yield "No donors", compute_scene_psnrs(trained, validation_tiles._replace(holes=holes))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--hold-out", action="append", default=[], metavar="NAME")
    parser.add_argument("--people", default="", metavar="NAME", help="held-out clips that show a moving person")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--model", type=Path, default=BUNDLED_MODEL_PATHS["final"])
    parser.add_argument("--only", choices=["tables", "model"])
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    device_config = DeviceConfig(threads=arguments.threads)
    device_config.initialise_device()
    training, held_out = split_validation_sources(
        find_sources(arguments.footage), arguments.hold_out, arguments.footage
    )
    validation_clips = [clip for clips in load_clips(held_out, 1e9) for clip in clips]
    validation_tiles = make_validation_tiles(validation_clips, VALIDATION_SCENES)
    if arguments.only != "tables":
        print_table("All kinds of wire", evaluate_model(arguments.model, validation_tiles))
        people_clips = [clip for clip in validation_clips if arguments.people in clip.name]
        for pin, clips in (("subject", people_clips), ("actor", validation_clips)):
            print_table(
                f"Pinned to the {pin}",
                evaluate_model(arguments.model, make_validation_tiles(clips, PINNED_SCENES, pin)),
            )
    if arguments.only != "model":
        clips = [clip for clips in load_clips(training, 4e9) for clip in clips]
        print_table(f"{arguments.steps} steps", run_ablations(clips, validation_tiles, arguments.steps, device_config))


if __name__ == "__main__":
    main()
