"""Making a shot's review movie."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from unwire.concurrency import disable_opencv_threads, get_core_count, map_in_order, open_thread_pool
from unwire.errors import InputError, UnwireError, is_out_of_memory
from unwire.events import Event, FrameDone, Notice, Started
from unwire.files import get_file_id
from unwire.imaging.window import Floats, Pixels
from unwire.plates.display import DisplaySettings, DisplayTransform
from unwire.plates.image import open_image_input
from unwire.plates.plate import Plate
from unwire.plates.samples import to_float
from unwire.plates.sequence import Sequence, describe_frames
from unwire.plates.view_patterns import substitute_view
from unwire.qc.report_directory import REPORT_FILE_NAME, ReportDirectory
from unwire.render.shot_loader import PathName, open_plate, select_frames
from unwire.render.views import list_plate_views, select_plate_view
from unwire.review.layout import LAYOUTS, MOVIE_SIZE, SIDE_BY_SIDE, FrameComposer, FramePair, compute_difference
from unwire.review.movie_writer import check_movie_path, open_movie_writer
from unwire.review.zoom_path import GRID_SIZE, plan_wipe_path, plan_zoom_path
from unwire.shot import MatteSequence, Shot, links, load
from unwire.shot.paths import expand_user
from unwire.status.discovery import get_shot_name
from unwire.status.shot_status import read_shot_status

_DEFAULT_FRAME_RATE = Fraction(24)
_MAX_FRAME_RATE = 240
_MAX_THREADS = 8
_MAX_COUNTED_DIFFERENCE = 0.25  # so that one highlight does not attract the zoom


@dataclass(frozen=True, kw_only=True)
class ReviewOptions:
    """`display` and `view` are OCIO's, and `eye` is a view of a stereo plate. None selects each default."""

    result: PathName | None = None
    frames: Iterable[int] | None = None
    layout: str = SIDE_BY_SIDE
    display: str | None = None
    view: str | None = None
    eye: str | None = None
    magnification: int | None = None
    gain: float = 8
    frame_rate: Fraction | None = None
    threads: int | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class ReviewCompleted:
    """The last event."""

    path: Path


def review_steps(
    shot_file: PathName, output: PathName | None = None, options: ReviewOptions | None = None
) -> Iterator[Event | ReviewCompleted]:
    """Yield Started, a FrameDone for each frame, and ReviewCompleted. Closing the iterator earlier writes nothing.

    `output` defaults to NAME.review.mp4 beside the shot file. Raises UnwireError.
    """
    shot_file, options = expand_user(shot_file), options or ReviewOptions()
    if options.layout not in LAYOUTS:
        raise InputError(f"--layout must be {' or '.join(LAYOUTS)}, not {options.layout!r}")
    shot = load(shot_file)
    path = expand_user(output) if output else shot_file.with_suffix(".review.mp4")
    source = _PairReader(shot_file, shot, options)
    plate, frames = source.plate, source.frames
    _check_not_input(path, shot, source)
    check_movie_path(path, options.overwrite)
    transform = DisplayTransform()
    settings = _select_display(transform, plate, options)

    def to_display(linear_rgb: Floats) -> Pixels:
        return transform.transform_image(linear_rgb, plate.encoding, settings, object())

    name = get_shot_name(shot_file) + (f" ({source.eye})" if source.eye else "")
    geometry = plate.read_geometry(frames[0])
    composer = FrameComposer(
        options.layout,
        geometry,
        plate.encoding,
        to_display,
        titles=(name, f"{settings.display} / {settings.view}"),
        magnification=options.magnification,
        gain=options.gain,
    )
    frame_rate = options.frame_rate or _read_frame_rate(plate, frames[0])
    yield from map(Notice, filter(None, [transform.config_error, *source.list_notices()]))
    yield Started(tuple(frames))

    def map_change(frame: int) -> Floats:
        difference = compute_difference(source.read_pair(frame), plate.encoding, geometry.display)
        return cv2.resize(np.minimum(difference, _MAX_COUNTED_DIFFERENCE), GRID_SIZE, interpolation=cv2.INTER_AREA)

    def compose_frame(index: int) -> Pixels:
        return composer.compose_frame(source.read_pair(frames[index]), zooms[index], wipes[index])

    disable_opencv_threads()
    thread_count = min(get_core_count(options.threads), _MAX_THREADS)
    with open_thread_pool(thread_count) as pool:
        changes = list(map_in_order(pool, map_change, frames, thread_count))
        take_starts = np.searchsorted(frames, shot.settings.cuts).tolist()
        zooms = plan_zoom_path(changes, geometry.display, composer.zoom_size, take_starts)
        wipes = plan_wipe_path(changes)
        images = map_in_order(pool, compose_frame, range(len(frames)), thread_count)
        tags = {"title": name, "display": settings.display}
        with open_movie_writer(path, MOVIE_SIZE, frame_rate, first_frame=frames[0], **tags) as append_frame:
            for frame, image in zip(frames, images, strict=True):
                append_frame(image)
                yield FrameDone(frame, path)
    if source.unreadable_frames:
        yield Notice(f"the result cannot be read on frames {describe_frames(source.unreadable_frames)}")
    yield from _link_from_qc(shot_file, path)
    yield ReviewCompleted(path)


class _PairReader:
    """Reads the plate and the result of one view. Raises InputError if the result has none of the frames."""

    def __init__(self, shot_file: Path, shot: Shot, options: ReviewOptions) -> None:
        if not (result := options.result or shot.output):
            raise InputError("the shot has no output; name the frames with --result", shot_file)
        views = list_plate_views(shot)
        view = options.eye or next(iter(views), None)
        self.eye = view if len(views) > 1 else None
        view_shot = replace(select_plate_view(shot, view), output=(result := substitute_view(result, view)))
        self.plate = open_plate(view_shot)
        try:
            self.result = Plate(result, layer=view_shot.layer)
        except InputError as error:
            raise InputError(f"{error.cause}; render the shot first", error.path, error.frame) from error
        self.frames = select_frames(view_shot, self.plate, options.frames, self.result.sequence)
        self._missing_frames = {frame for frame in self.frames if not self.result.sequence.get_path(frame).is_file()}
        if len(self._missing_frames) == len(self.frames):
            raise InputError(f"frames {describe_frames(self.frames)} have not been rendered", str(self.result.sequence))
        states = {} if options.result else read_shot_status(shot_file).frames_by_state
        self._stale_frames = {*states.get("stale", ()), *states.get("failed", ())} & {
            *self.frames
        } - self._missing_frames
        self.unreadable_frames: set[int] = set()

    def list_notices(self) -> list[str]:
        labelled = {"not rendered": self._missing_frames, "stale": self._stale_frames}
        return [f"frames that are {label}: {describe_frames(frames)}" for label, frames in labelled.items() if frames]

    def read_pair(self, frame: int) -> FramePair:
        plate = self.plate.read(frame)
        if frame in self._missing_frames:
            return FramePair(frame, plate.colour, None, "NOT RENDERED")
        try:
            result = self.result.read(frame)
        except InputError as error:
            if is_out_of_memory(error):
                raise
            self.unreadable_frames.add(frame)
            return FramePair(frame, plate.colour, None, "UNREADABLE")
        if result.geometry.display != plate.geometry.display:
            cause = f"the result is {result.geometry.display}, but the plate is {plate.geometry.display}"
            raise result.header.make_error(cause)
        colours = [plate.colour, result.colour]
        if (plate_type := plate.colour.pixels.dtype) != (result_type := result.colour.pixels.dtype):
            if plate_type.kind != result_type.kind:
                raise result.header.make_error(f"the result's samples are {result_type}, but the plate's {plate_type}")
            colours = [replace(colour, pixels=to_float(colour.pixels)) for colour in colours]
        return FramePair(frame, colours[0], colours[1], "STALE" if frame in self._stale_frames else None)


def _check_not_input(path: Path, shot: Shot, source: _PairReader) -> None:
    mattes = [x for wire in shot.wires for x in (wire.source, wire.holdout and wire.holdout.matte)]
    mattes += [override.region for override in shot.overrides]
    names = [shot.plate, *(matte.pattern for matte in mattes if isinstance(matte, MatteSequence))]
    movie_names = [name for name in names if path.suffix.lower() in name.name.lower()]
    sequences = [Sequence.parse(substitute_view(name, source.eye)) for name in movie_names]
    file_ids = {get_file_id(x.get_path(0)) for x in (*sequences, source.plate.sequence, source.result.sequence)}
    if get_file_id(path) in file_ids - {None}:
        raise InputError("the output is one of the inputs; choose another name", path)


def _select_display(transform: DisplayTransform, plate: Plate, options: ReviewOptions) -> DisplaySettings:
    views = transform.list_views()
    display, view = transform.get_default_view(plate.encoding)
    if (display := options.display or display) not in views:
        raise InputError(f"the colour config has no display {display!r}; it has {', '.join(views)}")
    if (view := options.view or (view if view in views[display] else views[display][0])) not in views[display]:
        raise InputError(f"the display {display!r} has no view {view!r}; it has {', '.join(views[display])}")
    return DisplaySettings(display, view)


def _read_frame_rate(plate: Plate, frame: int) -> Fraction:
    """Return the rate in the plate's header, if it has a plausible one."""
    header = plate.read_header(frame)
    rate = header.frame_rate
    if not plate.sequence.is_movie:
        with open_image_input(header.path, frame) as file:
            value = file.spec().get_float_attribute("FramesPerSecond") or file.spec().get_float_attribute(
                "dpx:FrameRate"
            )
        rate = parse_frame_rate(f"{value:.3f}") if 1 <= value <= _MAX_FRAME_RATE else None
    return rate if rate and 1 <= rate <= _MAX_FRAME_RATE else _DEFAULT_FRAME_RATE


def parse_frame_rate(text: str) -> Fraction:
    """Parse 25 or 24000/1001. A decimal close to an NTSC rate, such as 23.976 or 23.98, is that rate."""
    try:
        rate = Fraction(text)
    except ValueError, ZeroDivisionError:
        raise InputError(f"--fps must be a number, such as 25 or 23.976, not {text!r}") from None
    if not 1 <= rate <= _MAX_FRAME_RATE:
        raise InputError(f"--fps must be from 1 to {_MAX_FRAME_RATE}, not {text}")
    ntsc_rate = Fraction(1000 * round(rate), 1001)
    return ntsc_rate if rate.denominator > 1 and abs(rate - ntsc_rate) < 0.005 else rate.limit_denominator(1001)


def _link_from_qc(shot_file: Path, movie: Path) -> Iterator[Notice]:
    directory = ReportDirectory.for_shot_file(shot_file)
    try:
        links.write_link(directory.path / REPORT_FILE_NAME, links.REVIEW, movie)
        if report := directory.load_replaceable_report(overwrite=False):
            directory.save(report)
    except (UnwireError, UnicodeError) as error:
        yield Notice(f"the QC report will not link to the movie: {error}")
