"""The training loop. A run directory holds a checkpoint, TensorBoard curves and, at the end, model.onnx."""

import dataclasses
import hashlib
import json
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from torch.utils.tensorboard import SummaryWriter

from unwire.errors import InputError, MachineError
from unwire.training import checkpoint
from unwire.training.base_trainer import BaseTrainer
from unwire.training.footage import MIN_SIZE, Clip, load_clips
from unwire.training.settings import Budget
from unwire.training.sources import Source, find_sources, split_validation_sources

CHECKPOINT_FILE_NAME, MODEL_FILE_NAME = "checkpoint.pt", "model.onnx"
SAVE_INTERVAL_SECONDS = 120


class Progress(NamedTuple):
    """`budget_fraction` is from 0 to 1. `message` is an optional line for the user."""

    step: int
    budget_fraction: float
    loss: float | None = None
    message: str | None = None


class TrainingData(NamedTuple):
    """Batches from the trainer's next step onwards, a description of the data, and an optional validation function."""

    batches: Iterator[Any]
    description: str
    score: Callable[[], float] | None


class TrainingLoop[Trainer: BaseTrainer[Any, Any]]:
    """Resumes if `directory` holds a checkpoint.

    Nothing is written until `run_training` is iterated. `settings` is a dataclass with `hold_out`, `colourspace` and
    `memory`.
    """

    metric_name: str
    metric_format: str
    """The validation metric's TensorBoard name, and its format string."""

    def __init__(self, footage: Path, directory: Path, settings: Any, trainer: Trainer) -> None:
        self.footage = footage
        self.directory = directory
        self.settings = settings
        self.trainer = trainer
        self._device = next(trainer.network.parameters()).device
        sources = find_sources(footage)
        self._sources, self._validation_sources = split_validation_sources(sources, settings.hold_out, footage)
        listing = json.dumps([(source.name, source.count) for source in sources])
        self._recipe = dataclasses.asdict(settings) | {"footage": hashlib.sha256(listing.encode()).hexdigest()}
        self.seconds = 0.0
        """Total training time, across resumes."""
        self.history: list[tuple[int, float]] = []
        """(step, validation score) pairs."""
        if (directory / CHECKPOINT_FILE_NAME).exists():
            state = checkpoint.load(directory / CHECKPOINT_FILE_NAME, self._recipe)
            trainer.load_state_dict(state)
            self.seconds, self.history = state["seconds"], state["history"]
        elif (directory / MODEL_FILE_NAME).exists():
            raise InputError("holds a model already, which would be replaced; choose another directory", directory)

    def run_training(
        self, budget: Budget, *, validation_interval: int = 500, validation_scene_count: int = 32
    ) -> Generator[Progress]:
        """Train until `budget` is used. Save a checkpoint then, periodically, and when the generator is closed."""
        trainer = self.trainer

        def get_progress(loss: float | None = None, message: str | None = None) -> Progress:
            return Progress(trainer.steps, budget.get_used_fraction(trainer.steps, self.seconds), loss, message)

        if get_progress().budget_fraction == 1:
            yield get_progress(message=f"The budget was spent at step {trainer.steps}; increase it to continue")
            return
        yield from self._prepare_data()
        data = self._load_data(validation_scene_count)
        self._save_checkpoint()
        yield get_progress(message=f"Training on {self._device} from step {trainer.steps}: {data.description}")
        with SummaryWriter(str(self.directory / "curves"), purge_step=trainer.steps + 1, flush_secs=30) as writer:

            def run_validation() -> Iterator[Progress]:
                if data.score and not (self.history and self.history[-1][0] == trainer.steps):
                    self.history.append((trainer.steps, score := data.score()))
                    writer.add_scalar(f"held_out/{self.metric_name}", score, trainer.steps)
                    yield get_progress(message=f"Step {trainer.steps}: held-out {self.metric_format.format(score)}")

            yield from run_validation()
            start_time = save_time = time.monotonic()
            previous_seconds = self.seconds
            try:
                for batch in data.batches:
                    terms = trainer.step(batch, get_progress().budget_fraction)
                    self.seconds = previous_seconds + time.monotonic() - start_time
                    for name, value in terms.items():
                        writer.add_scalar(f"training/{name}", value, trainer.steps)
                    yield get_progress(terms["total"])
                    is_paused = budget.minutes and self.seconds - previous_seconds >= 60 * budget.minutes
                    if get_progress().budget_fraction == 1 or is_paused:
                        break
                    if trainer.steps % validation_interval == 0:
                        yield from run_validation()
                    if time.monotonic() - save_time > SAVE_INTERVAL_SECONDS:
                        self._save_checkpoint()
                        save_time = time.monotonic()
                yield from run_validation()
            except GeneratorExit:
                # Any other exception may have interrupted a step, and left the state inconsistent.
                self._save_checkpoint()
                raise
        self._save_checkpoint()

    def export_model(self) -> Path:
        """Write the averaged weights to the run's model file, with training metadata."""
        raise NotImplementedError

    def _prepare_data(self) -> Iterator[Progress]:
        """Run any slow preparation that `_load_data` depends on."""
        return iter(())

    def _load_data(self, validation_scene_count: int) -> TrainingData:
        raise NotImplementedError

    def _build_metadata(self, score_name: str) -> dict[str, str]:
        """Return the model metadata that describes this run."""
        record = {"settings": self._recipe, "steps": self.trainer.steps, "minutes": round(self.seconds / 60, 1)}
        return {"training": json.dumps(record | {score_name: self.history})}

    def _load_training_clips(self) -> tuple[list[Clip], str]:
        """Return the clips, and a description of their count."""
        clips, loaded_count = self._load_clips(self._sources, self.settings.memory)
        if not clips:
            raise InputError(f"no footage to train on is at least {MIN_SIZE} pixels each way", self.footage)
        skipped_count = len(self._sources) - loaded_count
        skipped = f" ({skipped_count} more do not fit in --memory)" if skipped_count else ""
        return clips, f"{len(clips)} clips and stills{skipped}"

    def _load_validation_clips(self) -> list[Clip]:
        return self._load_clips(self._validation_sources, self.settings.memory / 4)[0]

    def _load_clips(self, sources: list[Source], gigabytes: float) -> tuple[list[Clip], int]:
        try:
            loaded = list(load_clips(sources, gigabytes * 1e9, self.settings.colourspace)) if sources else []
        except MemoryError as error:
            raise MachineError("the footage does not fit in memory; lower --memory", self.footage) from error
        return [clip for clips in loaded for clip in clips], len(loaded)

    def _save_checkpoint(self) -> None:
        state = self.trainer.state_dict() | {"seconds": self.seconds, "history": self.history}
        checkpoint.save(self.directory / CHECKPOINT_FILE_NAME, self._recipe, state)
