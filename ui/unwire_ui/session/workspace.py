"""The models and the worker connection that all controllers share."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QObject

from unwire.client import Engine, Message
from unwire.errors import InputError
from unwire.shot import ALWAYS, FrameRange, Frames, Override, Shot, Wire
from unwire.shot.result_names import MOVIE_NAME
from unwire_ui.models.camera import Camera
from unwire_ui.models.document import Document
from unwire_ui.models.events import Event, Observable
from unwire_ui.models.findings import QCReview
from unwire_ui.models.marks import MarkLocation, Owner
from unwire_ui.models.messages import Messages
from unwire_ui.models.timeline import Timeline
from unwire_ui.models.view_settings import AttentionSettings, ToolSettings, ViewSettings
from unwire_ui.session.worker_connection import LatestRequest, WorkerConnection

_INSPECTION_ZOOM = 2.0


@dataclass(frozen=True)
class PlateInfo:
    """Plate properties from the worker. `data` is the first frame's data window."""

    frames: list[int]
    size: list[int]
    data: list[int]
    pixel_aspect: float
    colourspace: str
    colourspaces: list[str]
    layers: list[str]
    views: dict[str, list[str]]
    """OCIO views by display."""
    plate_views: list[str]
    """The views of a multi-view plate, the main view first. Empty for any other plate."""


class Workspace(QObject):
    """`plate` is None until the worker has described it. `plate_error` is set if it cannot be read."""

    def __init__(self, parent: QObject | None, engine: Engine) -> None:
        super().__init__(parent)
        self.engine = engine
        self.messages = Messages()
        self.document = Document()
        self.timeline = Timeline()
        self.camera = Camera()
        self.view_settings = Observable(ViewSettings())
        self.attention_settings = Observable(AttentionSettings())
        self.tool_settings = Observable(ToolSettings())
        self.review = QCReview()
        self.link = WorkerConnection(self, engine, self.messages)
        self.plate: PlateInfo | None = None
        self.plate_error: str | None = None
        self.plate_changed: Event[[]] = Event()
        self.started: Event[[]] = Event()
        """Emitted just before another shot replaces the current one."""
        self._describe_request = LatestRequest(self.link)
        self._described_key = _get_plate_key(self.document.shot)
        self._default_view: tuple[str, ...] = ()
        self.document.changed.connect(self._on_edit)

    @property
    def ready(self) -> bool:
        return self.plate is not None and self.plate_error is None

    @property
    def plate_views(self) -> list[str]:
        return self.plate.plate_views if self.plate else []

    @property
    def plate_view(self) -> str | None:
        """The view of a multi-view plate that the viewer shows and that drawn wires belong to, otherwise None."""
        return next(iter(self.plate_views), None)

    def is_in_displayed_view(self, owner: Owner) -> bool:
        return self.plate_view is None or owner.view in (None, self.plate_view)

    def get_marked_frames(self, default: Frames = ALWAYS) -> Frames:
        """Return the frames from the in point to the out point, or `default` if those span the timeline."""
        first, last = self.timeline.marked_range[0], self.timeline.marked_range[-1]
        return default if (first, last) == (self.timeline.first, self.timeline.last) else FrameRange(first, last)

    def edit(self, label: str, change: Callable[[Shot], Shot], select: str | MarkLocation | None = None) -> None:
        """Apply `change` to the shot as one undo step. An InputError is shown as a warning."""
        try:
            shot = change(self.document.shot)
        except InputError as error:
            self.messages.show_warning(str(error))
        else:
            self.document.apply_edit(label, shot, select)

    def edit_wire(self, label: str, change: Callable[[Wire], Wire]) -> None:
        """Apply `change` to the selected wire as one undo step."""
        if wire := self.document.wire:
            self.edit(label, lambda shot: shot.with_wire(change(wire)))
        else:
            self.messages.show_warning("Select a wire first.")

    def edit_override(self, label: str, change: Callable[[Override], Override]) -> None:
        """Apply `change` to the selected override, if any, as one undo step."""
        if override := self.document.override:
            self.edit(label, lambda shot: shot.with_override(change(override)))

    def show_position(self, frame: int, position: complex | None) -> None:
        """Go to `frame`, and zoom in on `position` or, if it is None, show the whole image."""
        self.timeline.seek(frame)
        if position is None:
            self.camera.fit_to_screen()
        else:
            self.camera.centre_on(position, max(self.camera.zoom, _INSPECTION_ZOOM))

    def reset(self) -> None:
        """Clear per-shot state. Call this just before the document is reset to another shot."""
        self.started.emit()
        self.plate = self._described_key = self.plate_error = None
        self.timeline.reset()
        self.attention_settings.set(position=None)
        self.plate_changed.emit()

    def reload_plate(self) -> None:
        """Read the plate's properties from disk again."""
        shot = self.document.shot
        self._described_key = _get_plate_key(shot)
        self._describe_request.send_request("describe", shot, self._on_described, self._on_describe_failed)

    def _on_edit(self) -> None:
        if _get_plate_key(self.document.shot) != self._described_key:
            self.reload_plate()
        self._fit_timeline()

    def _on_described(self, reply: Message) -> None:
        is_first_load = self.plate is None
        self.plate = plate = PlateInfo(**{name: reply[name] for name in PlateInfo.__dataclass_fields__})
        self.plate_error = None
        self.plate_changed.emit()
        self._update_view(plate, tuple(reply["default_view"]))
        self.camera.set_format(plate.size[0], plate.size[1], plate.pixel_aspect)
        self._fit_timeline()
        if is_first_load:
            self.camera.fit_to_screen()
            self.timeline.set_frame(self.timeline.first)
            if not self.document.shot.wires and self.tool_settings.value.tool == "select":
                self.tool_settings.set(tool="pick")
        for note in reply["notes"]:
            self.messages.show_warning(note)

    def _update_view(self, plate: PlateInfo, default_view: tuple[str, ...]) -> None:
        """Keep the user's view, unless the config lacks it or this plate has another default than the previous one."""
        settings = self.view_settings.value
        if default_view != self._default_view or settings.view not in plate.views.get(settings.display, ()):
            self.view_settings.set(display=default_view[0], view=default_view[1])
        self._default_view = default_view

    def _on_describe_failed(self, failure: Message) -> None:
        self.plate_error = failure["error"]
        self.plate_changed.emit()

    def _fit_timeline(self) -> None:
        if self.plate:
            frames = self.document.shot.frames
            on_disk = self.plate.frames
            in_range = [frame for frame in on_disk if frame in frames] or on_disk
            self.timeline.set_range(in_range[0], in_range[-1])


def _get_plate_key(shot: Shot) -> tuple[object, ...] | None:
    # A movie is decoded to the sample type of the output's format.
    output_suffix = shot.output and MOVIE_NAME.fullmatch(shot.plate.name) and shot.output.suffix
    return shot.plate, shot.colourspace, shot.layer, output_suffix
