"""The first argument of every request handler."""

from collections.abc import Callable
from dataclasses import dataclass

from unwire.client.protocol import Message
from unwire.plates.plate import Plate
from unwire.shot import Shot
from unwire.worker.state import WorkerState


@dataclass(frozen=True)
class RequestContext:
    """`shot` is the shot at the time of the request. `report_progress` sends an intermediate reply."""

    state: WorkerState
    shot: Shot
    is_cancelled: Callable[[], bool]
    report_progress: Callable[[Message], None]

    @property
    def plate(self) -> Plate:
        return self.state.get_plate(self.shot)
