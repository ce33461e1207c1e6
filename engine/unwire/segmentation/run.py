"""`unwire segment`: validation, training, and writing the mattes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from unwire.concurrency import get_core_count, map_in_order, open_thread_pool
from unwire.errors import InputError
from unwire.events import Event, FrameDone, Notice, Started
from unwire.imaging.window import Patch, Window
from unwire.metrics.overlap import measure_overlap
from unwire.plates import output_files
from unwire.plates.sequence import Sequence, describe_frames
from unwire.render.mattes import write_matte
from unwire.render.output_guard import OutputGuard
from unwire.render.provenance import Provenance
from unwire.render.shot_loader import PathName, open_plate, select_frames
from unwire.segmentation.examples import Examples
from unwire.segmentation.postprocessing import Morphology, get_padded_bounds, refine_matte
from unwire.segmentation.scene import Scene, crop_replicated
from unwire.segmentation.trainer import MatteTrainer, use_deterministic_torch
from unwire.shot import Shot

DEFAULT_STEPS = 800

_MIN_F_MEASURE = 0.8
_MAX_THREADS = 4  # each holds several float copies of a frame


@dataclass(frozen=True)
class TrainingProgress:
    """Yielded after each training step."""

    completed_steps: int
    total_steps: int


def segment_steps(
    shot: Shot,
    examples: PathName,
    output: PathName,
    *,
    channel: str | None = None,
    offset: int = 0,
    frames: Iterable[int] | None = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    overwrite: bool = False,
) -> Iterator[Event | TrainingProgress]:
    """Yield TrainingProgress, Started, then FrameDone for each frame, and any Notice.

    The shot's wires are ignored. Files have the format of `write_mattes`. A frame's matte does not depend on `frames`
    or `threads`.
    """
    plate = open_plate(shot)
    sequence = Sequence.parse(output)
    steps = DEFAULT_STEPS if steps is None else steps
    if steps < 1:
        raise InputError("--steps must be 1 or more")
    threads = min(get_core_count(threads), _MAX_THREADS)
    frame_list = select_frames(shot, plate, frames, sequence)
    output_files.check_exr_sequence(sequence, frame_list)
    mattes = Examples(examples, plate, channel, offset)
    output_files.check_not_input(
        sequence, frame_list, [plate.sequence, mattes.sequence], [x.file for x in shot.clean_plates]
    )
    guard = OutputGuard(sequence, "matte", overwrite, Provenance(plate))

    def write(frame: int) -> FrameDone:
        matte = (
            mattes.read_matte(frame) if frame in mattes.frames else _predict_matte(frame, scene, trainer, morphology)
        )
        with guard.protect_frame(frame) as identity:
            write_matte(sequence.get_path(frame), matte, plate.read_geometry(frame), identity)
        return FrameDone(frame, sequence.get_path(frame))

    with use_deterministic_torch(seed), open_thread_pool(threads) as executor:
        scene = Scene(plate, [frame for frame in plate.frames if frame in shot.frames], mattes, executor.map)
        for frame in frame_list:
            scene.check_format(frame)
            guard.check_frame(frame)
        output_files.prepare_directory(sequence, frame_list[0], 0)
        if mattes.absent:
            yield Notice(f"the examples on {describe_frames(mattes.absent)} are empty: the object is absent there")
        if mattes.blank:
            yield Notice(f"the examples on {describe_frames(mattes.blank)} are empty: those frames will be matted too")
        trainer = MatteTrainer(scene.examples, seed)
        morphology = Morphology.from_mattes([example.matte for example in scene.examples])
        if set(frame_list) <= set(mattes.frames):
            yield Notice("nothing is learned, since every frame asked for has an example: they are copied as drawn")
        else:
            yield TrainingProgress(0, steps)
            yield from (TrainingProgress(count, steps) for count in trainer.run_training(steps, executor))
            yield from _check_fit(mattes, scene, trainer, morphology)
        yield Started(tuple(frame_list), plate=f"{plate.read_geometry(frame_list[0]).display}, {plate.encoding.name}")
        yield from map_in_order(executor, write, frame_list, threads)


def _predict_matte(frame: int, scene: Scene, trainer: MatteTrainer, morphology: Morphology) -> Patch | None:
    linear_rgb = scene.read_linear(frame)
    small, exposure = scene.make_working_image(linear_rgb)
    probability = trainer.predict_probability(small.pixels, scene.get_backgrounds(small.window, frame))
    if not (mask := morphology.clean_mask(probability)).any():
        return None
    bounds = get_padded_bounds(mask)
    window = Window(*(scene.factor * side for side in bounds.translate_by(small.x, small.y)))
    if window.intersect_with(linear_rgb.window).is_empty:
        return None
    region = bounds.get_slices_in(Patch(mask).window)
    matte = refine_matte(probability[region], mask[region], scene.encode(crop_replicated(linear_rgb, window), exposure))
    return Patch(matte, window.x, window.y)


def _check_fit(mattes: Examples, scene: Scene, trainer: MatteTrainer, morphology: Morphology) -> Iterator[Notice]:
    """Yield a Notice if the network does not reproduce its own training examples."""
    scores = {}
    for frame, example in zip(mattes.training_frames, scene.examples, strict=True):
        mask = morphology.clean_mask(trainer.predict_probability(example.codes, example.backgrounds))
        scores[frame] = measure_overlap(mask, example.matte > 0.5).f1
    if poor_frames := [frame for frame, score in scores.items() if score < _MIN_F_MEASURE]:
        yield Notice(
            f"the network matches the examples on {describe_frames(poor_frames)} poorly "
            f"(F-measure {min(scores.values()):.2f}); check that each covers all of the object, and nothing else"
        )
