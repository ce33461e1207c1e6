"""A run that trains the Raformer."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from unwire.inpainting.references import REFERENCE_COUNTS
from unwire.networks.raformer import Raformer
from unwire.training.device_config import DeviceConfig
from unwire.training.export import export_raformer
from unwire.training.footage import Clip
from unwire.training.loop import MODEL_FILE_NAME, TrainingData, TrainingLoop
from unwire.training.samples import TILES_PER_SCENE, Batch, BatchDataset
from unwire.training.settings import TrainingSettings
from unwire.training.trainer import RaformerTrainer
from unwire.training.validation import compute_scene_psnrs, make_validation_tiles

SCENES_PER_TILE = 2
"""Scenes in a round for each tile in a batch, so that a batch rarely has two tiles from one scene."""
STEPS_PER_ROUND = SCENES_PER_TILE * TILES_PER_SCENE


class RaformerRun(TrainingLoop[RaformerTrainer]):
    metric_name, metric_format = "hole_psnr", "hole PSNR {:.2f} dB"
    settings: TrainingSettings

    def __init__(
        self,
        footage: Path,
        directory: Path,
        settings: TrainingSettings,
        start: Raformer | None,
        device_config: DeviceConfig,
        teacher: Raformer | None = None,
    ) -> None:
        device = device_config.initialise_device()
        self._workers = device_config.workers
        trainer = RaformerTrainer(
            settings, start, device, bfloat16=device_config.uses_bfloat16(device), teacher=teacher
        )
        super().__init__(footage, directory, settings, trainer)

    def export_model(self) -> Path:
        export_raformer(self.trainer.average, self.directory / MODEL_FILE_NAME, self._build_metadata("psnr"))
        return self.directory / MODEL_FILE_NAME

    def _load_data(self, validation_scene_count: int) -> TrainingData:
        clips, description = self._load_training_clips()
        validation_clips = self._load_validation_clips()
        data = TrainingData(self._generate_batches(clips), f"{description}, and {len(validation_clips)} held out", None)
        if not (validation_clips and validation_scene_count):
            return data
        tiles = make_validation_tiles(validation_clips, validation_scene_count)
        return data._replace(score=lambda: compute_scene_psnrs(self.trainer.average, tiles).mean().item())

    def _generate_batches(self, clips: list[Clip]) -> Iterator[Batch]:
        """Yield batches drawn from a sliding window of `reuse` rounds, each in a different orientation."""
        settings = self.settings
        row_count = self.settings.batch // self.settings.reuse
        rounds = BatchDataset(clips, SCENES_PER_TILE * row_count, settings.donors, settings.masks, settings.seed)
        counts = [count for count in REFERENCE_COUNTS if count < settings.donors] + [settings.donors]
        first_round, first_step = divmod(self.trainer.steps, STEPS_PER_ROUND)
        loader = DataLoader(
            rounds,
            None,
            sampler=itertools.count(first_round),
            num_workers=self._workers,
            # A separate generator leaves the global RNG state unchanged.
            generator=torch.Generator(),
            # Forked workers share the footage. Spawned workers would each copy it.
            multiprocessing_context="fork" if self._workers and sys.platform == "linux" else None,
        )
        recent_rounds: deque[Batch] = deque(maxlen=settings.reuse)
        for tiles in loader:
            recent_rounds.append(Batch(*(part.to(self._device) for part in tiles)))
            if len(recent_rounds) < settings.reuse:
                continue
            oriented = [batch.apply_orientation(orientation) for orientation, batch in enumerate(recent_rounds)]
            for step in range(first_step, STEPS_PER_ROUND):
                rows = slice(step * row_count, (step + 1) * row_count)
                reference_count = counts[step % len(counts)]
                parts = [batch.limit_references(reference_count).select_rows(rows, self._device) for batch in oriented]
                yield Batch(*map(torch.cat, zip(*parts, strict=True)))
            first_step = 0
