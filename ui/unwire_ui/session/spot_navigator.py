"""Step through the spots of highest expected error: those of all up-to-date frames, and of the current preview."""

from unwire.client import Message
from unwire_ui.models.attention import Rectangle
from unwire_ui.models.events import Event
from unwire_ui.models.messages import format_count
from unwire_ui.models.spots import Spot, SpotHistory
from unwire_ui.session.worker_connection import LatestRequest
from unwire_ui.session.workspace import Workspace


class SpotNavigator:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._request = LatestRequest(workspace.link)
        self.history = SpotHistory()
        self.changed: Event[[]] = Event()
        workspace.started.connect(self._reset)

    def show_next_spot(self) -> None:
        workspace = self._workspace

        def on_done(reply: Message) -> None:
            spots = [Spot(frame, Rectangle(*window), error) for frame, window, error in reply["spots"]]
            if self.history.step_forward(spots):
                unranked = format_count(reply["unranked"], "frame")
                self._show_spot(f". {unranked} must be rendered to be ranked" * bool(reply["unranked"]))
            else:
                count = self.history.index + 1
                text = f"That was the last of {format_count(count, 'spot')}" if count else "Nothing is repaired here"
                self._reset()
                workspace.messages.show_message(text)

        self._request.send_request("spots", workspace.document.shot, on_done, frame=workspace.timeline.frame)

    def show_previous_spot(self) -> None:
        self._request.cancel_silently()
        self.history.step_back()
        self._show_spot()

    def _show_spot(self, advice: str = "") -> None:
        if spot := self.history.current:
            self._workspace.show_position(spot.frame, spot.window.centre)
            text = f"Spot {self.history.index + 1}: frame {spot.frame}, expected error {spot.error:.1f} of 255"
            self._workspace.messages.show_message(text + advice)
            self.changed.emit()

    def _reset(self) -> None:
        self._request.cancel_silently()
        self.history = SpotHistory()
        self.changed.emit()
