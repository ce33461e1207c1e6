"""Tracks the closed shapes of a wire, a holdout or an override, for the command line and for hosts."""

from collections.abc import Iterator
from dataclasses import replace

from unwire.errors import InputError
from unwire.render.shot_loader import open_plate
from unwire.render.views import list_plate_views, select_view
from unwire.roto.tracking.job import Progress
from unwire.roto.tracking.merging import TrackSegment, apply_segment
from unwire.roto.tracking.span import plan_spans
from unwire.shape_tracking.frames import FrameReader
from unwire.shape_tracking.report import ShapeReport
from unwire.shape_tracking.request import ShapeRequest
from unwire.shape_tracking.run import ShapeRun, ShapeSpan
from unwire.shape_tracking.target import get_elements, get_owner, replace_elements, select_shapes
from unwire.shot import ALWAYS, Element, Key, Point, Shape, Shot, Wire, is_lost


class ShapeTracking:
    """The constructor validates `request`, or raises InputError.

    Iterate once to track. After an early stop, `applied` and `report` cover the frames tracked so far.
    """

    def __init__(self, shot: Shot, request: ShapeRequest) -> None:
        self.request = request
        owner = get_owner(shot, request)
        if owner and owner.view and request.view not in (None, owner.view):
            raise InputError(f'{request.describe_target()} belongs to view "{owner.view}", not "{request.view}"')
        view_names = list_plate_views(shot)
        self._view = request.view or (owner and owner.view) or (view_names[0] if len(view_names) > 1 else None)
        view_shot = select_view(replace(shot, clean_plates=(), output=None), self._view)
        plate = open_plate(view_shot)
        self._reader = FrameReader(view_shot, plate, None if request.holdout else request.wire)
        self._original = get_elements(shot, request)
        self._indices = select_shapes(self._original, request) or [len(self._original)]
        self._key = self._create_key()
        self._result = elements = self._add_key(self._original)

        lifetime = ALWAYS if owner is None else owner.lifetime if isinstance(owner, Wire) else owner.frames
        if request.holdout and isinstance(owner, Wire) and owner.holdout:
            sharing = [wire.lifetime for wire in shot.wires if (wire.holdout, wire.view) == (owner.holdout, owner.view)]
        else:
            sharing = [lifetime]
        active_frames = [frame for frame in plate.frames if any(frame in frames for frames in sharing)]
        self._shot_frames = [frame for frame in active_frames if frame in shot.frames]
        requested = request.frames or shot.frames
        if request.frame is not None:
            plate.require_frames([request.frame])
            if request.frame not in requested:
                raise InputError(f"outside the range to track, {requested}", frame=request.frame)
        self._spans: list[ShapeSpan] = []
        for index in self._indices:
            keys = {key.frame: key for key in _get_shape(elements[index]).keys if key.frame in plate}
            if not keys:
                raise InputError(f"{request.describe_target()} has no key on the plate to track from; give it --points")
            frames = [frame for frame in active_frames if frame in requested and frame in elements[index].lifetime]
            for span in plan_spans(frames, list(keys), request.frame, request.direction, shot.settings.cuts):
                runs = [ShapeRun(keys[frame], span.get_route(frame)) for frame in span.keys]
                self._spans.append(ShapeSpan(index, span.frames, runs))
        plate.require_frames(sorted({frame for span in self._spans for run in span.runs for frame in run.route}))

    def __iter__(self) -> Iterator[Progress]:
        done, total = 0, sum(len(run.route) for span in self._spans for run in span.runs)
        for span in self._spans:
            for run in span.runs:
                for count, (frame, confidence) in enumerate(run.track_frames(self._reader), done + 1):
                    yield Progress(frame, confidence, count, total)
                done += len(run.route)
                if run.stop:
                    yield Progress(run.stop[0], 0.0, done, total)
            span.is_finished = True

    def applied(self, shot: Shot) -> Shot:
        """Return `shot`, which may have been edited during tracking, with the result. The edits take precedence."""
        current = get_elements(shot, self.request)
        if [type(element.mark) for element in current] != [type(element.mark) for element in self._original]:
            cause = "gained or lost a mark while it was tracked, so nothing was saved"
            raise InputError(f"{self.request.describe_target()} {cause}")
        elements, known_elements = list(self._add_key(current)), self._add_key(self._original)
        for span in self._spans:
            shape, known_keys = _get_shape(elements[span.element]), _get_shape(known_elements[span.element]).keys
            # A track from a key that has since been moved or removed would contradict it.
            if all(run.key in shape.keys for run in span.runs):
                edited = [key.frame for key in shape.keys if key not in known_keys]
                shape = apply_segment(shape, TrackSegment(span.runs[0].key.frame, span.build_keys()), edited)
                elements[span.element] = replace(elements[span.element], mark=shape)
        self._result = tuple(elements)
        return replace_elements(shot, self.request, self._result, self._view)

    def report(self) -> ShapeReport:
        """Return the report. Call `applied` first."""
        confidences: dict[int, float] = {}
        for span in self._spans:
            for key in filter(None, span.build_keys().values()):
                confidences[key.frame] = min(key.confidence, confidences.get(key.frame, 1.0))
        stops = [stop for span in self._spans if (stop := span.find_stop())]
        lost = {frame for stop in stops for frame in stop.lost}
        elements = [self._result[index] for index in self._indices]
        untracked = [
            frame
            for frame in self._shot_frames
            if frame not in lost and any(frame in item.lifetime and is_lost(item.mark, frame) for item in elements)
        ]
        return ShapeReport(self.request.describe_target(), dict(sorted(confidences.items())), stops, untracked)

    def _create_key(self) -> Key | None:
        """Return the key of the request's points, with the feather and opacity of the nearest existing key."""
        frame, positions, index = self.request.frame, self.request.points, self._indices[0]
        if frame is None or positions is None:
            return None
        keys = _get_shape(self._original[index]).keys if index < len(self._original) else ()
        nearest = min(keys, key=lambda key: abs(key.frame - frame), default=None)
        feather = max((point.feather for point in nearest.points), key=abs) if nearest else 0
        points = tuple(Point(x, y, feather=feather, incoming=(0, 0), outgoing=(0, 0)) for x, y in positions)
        return Key(frame, points, nearest.opacity if nearest else 1)

    def _add_key(self, elements: tuple[Element, ...]) -> tuple[Element, ...]:
        key, index = self._key, self._indices[0]
        if key is None:
            return elements
        if index == len(elements):
            return (*elements, Element(Shape((key,))))
        shape = _get_shape(elements[index])
        original_keys = _get_shape(self._original[index]).keys
        if all(other.frame != key.frame or other in original_keys for other in shape.keys):
            shape = shape.with_key(key).with_track(key.frame, key.frame, (), ())
        return (*elements[:index], replace(elements[index], mark=shape), *elements[index + 1 :])


def _get_shape(element: Element) -> Shape:
    assert isinstance(element.mark, Shape)
    return element.mark
