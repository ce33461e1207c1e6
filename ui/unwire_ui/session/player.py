"""Playback. As in Nuke, it slows down instead of skipping frames."""

import time
from collections import deque

from PySide6.QtCore import QObject, Qt

from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.scheduling import create_debounce_timer
from unwire_ui.session.workspace import Workspace


class Player(QObject):
    def __init__(self, workspace: Workspace, frame_loader: FrameLoader) -> None:
        super().__init__(workspace)
        self._timeline = workspace.timeline
        self._view_settings = workspace.view_settings
        self._frame_loader = frame_loader
        self._timer = create_debounce_timer(self, 0, self._advance_frame)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._next_frame_time = 0.0
        self._display_times: deque[float] = deque(maxlen=25)
        # The frame loader also emits `changed` for every timeline change.
        frame_loader.changed.connect(self._schedule_frame)

    @property
    def frame_rate(self) -> float | None:
        """Frames per second over the recent frames, or None when stopped."""
        times = self._display_times
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 2 and times[-1] > times[0] else None

    def _schedule_frame(self) -> None:
        if not self._timeline.direction:
            self._timer.stop()
            self._display_times.clear()
        elif not self._timer.isActive():
            self._timer.start(max(0, round((self._next_frame_time - time.perf_counter()) * 1000)))

    def _advance_frame(self) -> None:
        frame = self._timeline.get_next_frame(self._timeline.frame)
        if frame is None:
            self._timeline.set_direction(0)
        elif not self._frame_loader.get_pending_kinds(frame):
            now = time.perf_counter()
            period = 1 / self._view_settings.value.fps
            # Compensate for delays under one period to hold the frame rate. After a longer delay, resynchronise.
            self._next_frame_time = (self._next_frame_time if now - self._next_frame_time < period else now) + period
            self._display_times.append(now)
            self._timeline.set_frame(frame)
