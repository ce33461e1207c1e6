"""A detector training run. Its directory caches the examples for resuming."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unwire.metrics.overlap import measure_overlap
from unwire.networks.mumpy.network import Mumpy
from unwire.training import checkpoint
from unwire.training.detector.bank import Bank
from unwire.training.detector.export import export_mumpy
from unwire.training.detector.settings import DetectorSettings
from unwire.training.detector.trainer import DetectorTrainer
from unwire.training.device_config import DeviceConfig
from unwire.training.loop import MODEL_FILE_NAME, Progress, TrainingData, TrainingLoop

EXAMPLES_FILE_NAME = "examples.pt"
_EXAMPLES_PER_SCENE = 8


class DetectorRun(TrainingLoop[DetectorTrainer]):
    metric_name, metric_format = "iou", "IoU {:.3f}"
    settings: DetectorSettings

    def __init__(
        self,
        footage: Path,
        directory: Path,
        settings: DetectorSettings,
        start: Mumpy | None,
        device_config: DeviceConfig,
    ) -> None:
        device = device_config.initialise_device()
        trainer = DetectorTrainer(settings, start, device, bfloat16=device_config.uses_bfloat16(device))
        super().__init__(footage, directory, settings, trainer)

    def export_model(self) -> Path:
        export_mumpy(self.trainer.average, self.directory / MODEL_FILE_NAME, self._build_metadata("iou"))
        return self.directory / MODEL_FILE_NAME

    def _prepare_data(self) -> Iterator[Progress]:
        if (self.directory / EXAMPLES_FILE_NAME).exists():
            return
        clips, description = self._load_training_clips()
        bank = Bank.create_empty(count := self.settings.examples, self.settings.network.tile)
        self._save_checkpoint()  # Fail early if the directory is not writable.
        yield Progress(self.trainer.steps, 0, message=f"Making {count} examples from {description}")
        for row in bank.generate_examples(clips, self.settings.seed):
            yield Progress(self.trainer.steps, row / count)
        checkpoint.save(self.directory / EXAMPLES_FILE_NAME, self._get_bank_recipe(), {"bank": vars(bank)})

    def _load_data(self, validation_scene_count: int) -> TrainingData:
        saved = checkpoint.load(self.directory / EXAMPLES_FILE_NAME, self._get_bank_recipe())
        batches = self._generate_batches(Bank(**saved["bank"]).move_to(self._device))
        data = TrainingData(batches, f"{self.settings.examples} examples", None)
        if not (validation_scene_count and (clips := self._load_validation_clips())):
            return data
        bank = Bank.create_empty(_EXAMPLES_PER_SCENE * validation_scene_count, self.settings.network.tile)
        count = len(list(bank.generate_examples(clips, 2**33)))
        return TrainingData(
            data.batches, f"{data.description}, and {count} held out", lambda: self._compute_score(bank)
        )

    def _get_bank_recipe(self) -> dict[str, object]:
        names = ("examples", "seed", "hold_out", "colourspace", "footage")
        return {name: self._recipe[name] for name in names} | {"tile": self.settings.network.tile}

    def _generate_batches(self, bank: Bank) -> Iterator[tuple[Tensor, ...]]:
        """Each batch depends only on the seed and its step, so resuming is exact."""
        for step in itertools.count(self.trainer.steps):
            yield bank.sample_batch(self.settings.batch, np.random.default_rng([self.settings.seed, step]))

    @torch.no_grad()
    def _compute_score(self, bank: Bank) -> float:
        """Return the IoU pooled over all pixels of `bank`."""
        size = self.settings.batch
        parts = (bank.crop_centres(slice(start, start + size))[0] for start in range(0, len(bank.kinds), size))
        predicted = torch.cat([self.trainer.average(frames.to(self._device)).cpu() > 0 for frames in parts])
        return measure_overlap(predicted.numpy(), bank.crop_centres(slice(None))[1].numpy()).iou
