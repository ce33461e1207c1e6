"""Keep the timeline's record of where painted clean plates are used up to date."""

from PySide6.QtCore import QObject

from unwire.client import Message
from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.scheduling import create_debounce_timer
from unwire_ui.session.worker_connection import LatestRequest
from unwire_ui.session.workspace import Workspace

_REFRESH_MS = 600


class PaintUseMonitor(QObject):
    """Frames are updated as the worker reports them, and keep their previous values until then."""

    def __init__(self, workspace: Workspace, frame_loader: FrameLoader) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._frame_loader = frame_loader
        self._request = LatestRequest(workspace.link)
        self._inputs: object = None
        self._timer = create_debounce_timer(self, _REFRESH_MS, self._request_usage)
        workspace.document.changed.connect(self._on_edit)
        workspace.plate_changed.connect(self._schedule_refresh)

    def _on_edit(self) -> None:
        shot = self._workspace.document.shot
        if self._inputs != (inputs := (shot.clean_plates, shot.wires, shot.settings, shot.frames)):
            self._inputs = inputs
            self._schedule_refresh()

    def _schedule_refresh(self) -> None:
        self._request.cancel_silently()
        shot = self._workspace.document.shot
        if shot.clean_plates and shot.wires:
            self._timer.start()
        elif self._workspace.timeline.paint_use:
            self._workspace.timeline.set_paint_use({})

    def _request_usage(self) -> None:
        workspace = self._workspace
        timeline = workspace.timeline
        paint_use: dict[int, dict[str, float]] = {}

        def on_progress(progress: Message) -> None:
            paint_use[progress["frame"]] = progress["fractions"]
            timeline.set_paint_use(timeline.paint_use | paint_use)

        def on_end(_: Message) -> None:
            """A failure needs no warning, because the viewer shows the same error."""
            timeline.set_paint_use(paint_use)

        if workspace.ready and self._frame_loader.get_pending_kinds(timeline.frame):
            # The preview has priority for the CPU.
            self._timer.start()
        elif workspace.ready:
            self._request.send_request("paint use", workspace.document.shot, on_end, on_end, progress=on_progress)
