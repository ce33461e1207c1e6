"""Fetch the values of the pixel under the pointer."""

from functools import partial

from PySide6.QtCore import QObject

from unwire.client import Message
from unwire_ui.models.events import Event
from unwire_ui.models.view_settings import DIFFERENCE, RESULT, WIPE
from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.worker_connection import LatestRequest
from unwire_ui.session.workspace import Workspace


class PixelReadout(QObject):
    """`values` are the scene-linear values of `pixel` in the image named by `source`."""

    def __init__(self, workspace: Workspace, frame_loader: FrameLoader) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._frame_loader = frame_loader
        self._probe_request = LatestRequest(workspace.link)
        self.changed: Event[[]] = Event()
        self.pixel: tuple[int, int] | None = None
        self.values: list[float] = []
        self.source = ""
        self._requested_key: object = None
        frame_loader.changed.connect(self._update_request)

    def set_position(self, position: complex | None) -> None:
        self.pixel = None if position is None else (int(position.real // 1), int(position.imag // 1))
        self._update_request()

    def _update_request(self) -> None:
        workspace = self._workspace
        view_settings = self._workspace.view_settings.value
        frame = self._workspace.timeline.frame
        request_key = None
        if self.pixel and workspace.ready and not workspace.timeline.direction:
            is_right_of_wipe = (
                workspace.camera.to_screen(self.pixel[0]).real > view_settings.wipe * workspace.camera.screen_size.real
            )
            repaired = view_settings.mode in (RESULT, DIFFERENCE) or (view_settings.mode == WIPE and is_right_of_wipe)
            repaired = (
                repaired
                and bool(self._frame_loader.state.shot.wires)
                and not self._frame_loader.get_pending_kinds(frame)
            )
            request_key = *self.pixel, frame, repaired, self._frame_loader.state.revision
        if request_key == self._requested_key:
            return
        self._requested_key = request_key
        if request_key is None:
            self._probe_request.cancel_silently()
            self._on_probed("", {"values": []})
            return
        x, y, frame, repaired, _ = request_key
        on_reply = partial(self._on_probed, "result" if repaired else "plate")
        service = "repaired probe" if repaired else "probe"
        self._probe_request.send_request(
            service, self._frame_loader.state.shot, on_reply, on_reply, frame=frame, x=x, y=y, result=repaired
        )

    def _on_probed(self, source: str, reply: Message) -> None:
        self.source = source
        self.values = reply.get("values", [])
        self.changed.emit()
