"""A run that trains the see-through Raformer, the matte refiner or the wire segmenter."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from unwire.errors import InputError
from unwire.networks.config import TILE_SIZE, RaformerConfig, UNetConfig
from unwire.networks.raformer import Raformer
from unwire.networks.refiner import Refiner
from unwire.networks.segmenter import Segmenter
from unwire.training.device_config import DeviceConfig
from unwire.training.export import export_raformer
from unwire.training.footage import Clip
from unwire.training.loop import MODEL_FILE_NAME, TrainingData, TrainingLoop
from unwire.training.settings import check_ranges
from unwire.training.trainer import transfer_weights
from unwire.training.wires import objectives, samples
from unwire.training.wires.export import export_refiner, export_segmenter
from unwire.training.wires.footage_bank import MEMORY_FACTOR, FootageBank
from unwire.training.wires.trainer import Task, WireTrainer

_SEGMENTER_CROP = 256
_VALIDATION_BATCH = 8


@dataclass(frozen=True, kw_only=True)
class WireSettings:
    """A run resumes only under the same settings."""

    kind: str
    """raformer, refiner or segmenter."""
    network: RaformerConfig | UNetConfig
    batch: int = 8
    crop_size: int | None = None
    """The side of a refiner's or segmenter's samples in pixels. None is the default."""
    donors: int = 4
    rate: float = 1e-4
    seed: int = 0
    hold_out: tuple[str, ...] = ()
    colourspace: str | None = None
    memory: float = 4.0
    """Gigabytes of footage to hold on the training device."""

    def __post_init__(self) -> None:
        check_ranges(self, donors=(1, 32))
        if self.crop_size is not None and self.crop_size not in range(64, 1025, 32):
            raise InputError(f"--crop-size must be a multiple of 32 from 64 to 1024, not {self.crop_size}")


class WireRun(TrainingLoop[WireTrainer]):
    settings: WireSettings

    def __init__(
        self, footage: Path, directory: Path, settings: WireSettings, start: Any, device_config: DeviceConfig
    ) -> None:
        """`start` is a network of the same kind to take weights from, or None."""
        device = device_config.initialise_device()
        self._compile_kernels = device_config.compile_kernels
        torch.manual_seed(settings.seed)
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        network, self._task = _build_network(settings, start)
        network.bfloat16_layers = device_config.uses_bfloat16(device)
        self.metric_name, self.metric_format = (
            ("hole_psnr", "hole PSNR {:.2f} dB") if settings.kind == "raformer" else ("iou", "IoU {:.3f}")
        )
        super().__init__(footage, directory, settings, WireTrainer(network, self._task, settings.rate, device))

    def export_model(self) -> Path:
        export_model: Any = {"raformer": export_raformer, "refiner": export_refiner, "segmenter": export_segmenter}
        export_model[self.settings.kind](
            self.trainer.average, self.directory / MODEL_FILE_NAME, self._build_metadata(self.metric_name)
        )
        return self.directory / MODEL_FILE_NAME

    def _load_data(self, validation_scene_count: int) -> TrainingData:
        clips, description = self._load_training_clips()
        validation_clips = self._load_validation_clips()
        bank = FootageBank(clips, self._device)
        self.trainer.prepare_step(bank, self.settings.batch, compile_kernels=self._compile_kernels)
        data = TrainingData(itertools.repeat(None), f"{description}, and {len(validation_clips)} held out", None)
        if not (validation_clips and validation_scene_count):
            return data
        batches = self._synthesise_validation_batches(validation_clips, validation_scene_count)

        def compute_score() -> float:
            scores = [self._task.compute_terms(self.trainer.average, batch)["score"] for batch in batches]
            return torch.stack(scores).mean().item()

        return data._replace(score=compute_score)

    def _synthesise_validation_batches(self, clips: list[Clip], batch_count: int) -> list[Any]:
        bank, task = FootageBank(clips, self._device), self._task
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            torch.manual_seed(0)
            return [task.synthesise_batch(task.sample_backgrounds(bank, _VALIDATION_BATCH)) for _ in range(batch_count)]

    def _load_clips(self, sources: Any, gigabytes: float) -> tuple[list[Clip], int]:
        return super()._load_clips(sources, gigabytes / MEMORY_FACTOR)


def _build_network(settings: WireSettings, start: Any) -> tuple[Raformer | Refiner | Segmenter, Task]:
    network: Raformer | Refiner | Segmenter
    if isinstance(settings.network, RaformerConfig):
        network = Raformer(settings.network)
        if start:
            transfer_weights(network, start)
        return network, Task(
            settings.donors + 1,
            TILE_SIZE,
            samples.RaformerBatch,
            samples.synthesise_raformer_batch,
            objectives.compute_raformer_terms,
        )
    if settings.kind == "refiner":
        network = Refiner(settings.network)
        task = Task(
            1,
            settings.crop_size or TILE_SIZE,
            samples.RefinerBatch,
            samples.synthesise_refiner_batch,
            objectives.compute_refiner_terms,
        )
    else:
        network = Segmenter(settings.network)
        task = Task(
            1,
            settings.crop_size or _SEGMENTER_CROP,
            samples.SegmenterBatch,
            samples.synthesise_segmenter_batch,
            objectives.compute_segmenter_terms,
        )
    if start:
        network.load_state_dict(start.state_dict(), strict=False)  # `start` may not take strips.
    return network, task
