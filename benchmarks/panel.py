"""Measure the panel's latency and frame rate on generated shots, with a real worker and window.

    xvfb-run -s "-screen 0 1920x1200x24" python -m benchmarks.panel DIRECTORY [2k] [4k]

DIRECTORY caches the shots for the next run.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QEvent, QEventLoop, QObject, QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from benchmarks.measurement import run_in_new_process
from benchmarks.shots import FIRST_FRAME, Size, make_shot
from unwire.client import Engine
from unwire_ui.session.autosave import AUTOSAVE_DIRECTORY_VARIABLE
from unwire_ui.window import Window, apply_standalone_style

LEFT = Qt.MouseButton.LeftButton


SIZES = {"small": Size(480, 270, 24, 6), "2k": Size(2048, 1080, 48, 24), "4k": Size(4096, 2160, 180, 20, 3)}


class PanelBenchmark(QObject):
    """`tick_times` records when the UI thread ran a 2 ms timer, and `paint_events` when a new frame was drawn."""

    def __init__(self, path: Path, cache_mb: int) -> None:
        super().__init__()
        shutil.rmtree(path.parent / "clean", ignore_errors=True)
        self.window = Window(Engine(device="cpu", cache_mb=cache_mb // 2), path)
        self.window.resize(1920, 1080)
        self.window.show()
        self.panel = self.window.panel
        self.session = self.window.panel.session
        self.session.messages.warning_posted.connect(print)
        self.tick_times: list[float] = []
        self.paint_events: list[tuple[float, int]] = []
        self._tick_timer = QTimer(self)
        self._tick_timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._tick_timer.timeout.connect(lambda: self.tick_times.append(time.perf_counter()))
        self._tick_timer.start(2)
        self.panel.viewer.installEventFilter(self)
        self.wait_until(lambda: self.session.ready)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        frame = self.session.timeline.frame
        if event.type() == QEvent.Type.Paint and not (self.paint_events and self.paint_events[-1][1] == frame):
            self.paint_events.append((time.perf_counter(), frame))
        return False

    def wait_until(self, condition: Callable[[], object]) -> float:
        """Process events until `condition` is true, and return the elapsed seconds."""
        start = time.perf_counter()
        while not condition():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        if error := self.session.frame_loader.get_error():
            raise SystemExit(error)
        return time.perf_counter() - start

    def wait(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self.wait_until(lambda: time.perf_counter() > end)

    def measure_display_latency(self) -> float:
        """Return the seconds until the viewer has drawn the current frame."""
        start = time.perf_counter()
        self.wait_until(lambda: not self.session.frame_loader.get_pending_kinds(self.session.timeline.frame))
        self.panel.viewer.repaint()
        return time.perf_counter() - start

    def press_key(self, key: str) -> None:
        QTest.keyClick(self.panel.viewer, Qt.Key(ord(key.upper())))

    def pop_stall_summary(self) -> str:
        """Summarise the UI thread's stalls since the previous call."""
        gaps = sorted(1000 * (b - a) for a, b in pairwise(self.tick_times))
        self.tick_times = []
        return f"longest stall {gaps[-1]:.0f} ms, {sum(gap > 50 for gap in gaps)} over 50 ms"

    def print_result(self, text: str) -> None:
        print(f"  {text}; {self.pop_stall_summary()}")

    def measure_playback(self, frame_count: int) -> float:
        """Play `frame_count` frames, and return the frames drawn per second."""
        self.paint_events = []
        self.session.timeline.set_direction(1)
        self.wait_until(lambda: len(self.paint_events) > frame_count + 1)
        self.session.timeline.set_direction(0)
        return (len(self.paint_events) - 2) / (self.paint_events[-1][0] - self.paint_events[1][0])

    def measure_scrub(self, seconds: float) -> float:
        """Drag along the timeline, and return the seconds from release until the final frame is drawn."""
        ruler = self.panel.ruler
        steps = round(60 * seconds)
        positions = [QPoint(ruler.width() * step // (steps + 8), 10) for step in range(steps)]
        QTest.mousePress(ruler, LEFT, pos=positions[0])
        for position in positions:
            self.wait(1 / 60)
            QTest.mouseMove(ruler, position)
        QTest.mouseRelease(ruler, LEFT, pos=positions[-1])
        return self.measure_display_latency()

    def measure_strokes(self, stroke_count: int, lifetime: str, x_fraction: float) -> str:
        """Paint 100 px strokes at distinct positions, and time each from release until its repair is drawn."""
        viewer = self.panel.viewer
        camera = self.session.camera
        times = []
        self.press_key("n")
        self.session.tool_settings.set(lifetime=lifetime)
        for index in range(stroke_count):
            start = complex(camera.format_size.real * x_fraction, camera.format_size.imag * (0.2 + 0.13 * index))
            screen_positions = (camera.to_screen(start + step * (6 + 8j)) for step in range(11))
            positions = [QPoint(round(screen.real), round(screen.imag)) for screen in screen_positions]
            QTest.mousePress(viewer, LEFT, pos=positions[0])
            for position in positions:
                QTest.mouseMove(viewer, position)
            release_time = time.perf_counter()
            QTest.mouseRelease(viewer, LEFT, pos=positions[-1])
            self.measure_display_latency()
            times.append(time.perf_counter() - release_time)
            self.wait(0.6)
        self.press_key("s")
        return f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s of {stroke_count}"

    def measure_preview(self, stroke_count: int) -> None:
        timeline = self.session.timeline
        timeline.seek((timeline.first + timeline.last) // 2)
        self.press_key("2")
        print(f"  first preview of a frame: {self.measure_display_latency():.1f} s")
        for lifetime, x_fraction in (("this frame", 0.8), ("all frames", 0.9)):
            latency = self.measure_strokes(stroke_count, lifetime, x_fraction)
            self.print_result(f"preview after a stroke on {lifetime}: {latency}")

    def close(self) -> None:
        worker = self.session.link.worker
        assert worker
        print(f"  peak memory: panel {_format_peak_memory(os.getpid())}, worker {_format_peak_memory(worker.pid)}")
        self._tick_timer.stop()
        self.session.close()
        self.window.hide()
        worker.wait()


def _format_peak_memory(pid: int) -> str:
    status = Path(f"/proc/{pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((f"{int(line.split()[1]) * 1024 / 1e6:.0f} MB" for line in lines if "VmHWM" in line), "not known")


def run_2k_benchmark(benchmark: PanelBenchmark) -> None:
    session = benchmark.session
    frame_count = len(benchmark.session.timeline.marked_range)
    benchmark.press_key("1")
    benchmark.measure_display_latency()
    benchmark.pop_stall_summary()
    print(f"  playback, first pass: {benchmark.measure_playback(frame_count):.1f} frames/s")
    benchmark.print_result(f"playback, cached: {benchmark.measure_playback(3 * frame_count):.2f} frames/s")
    benchmark.measure_preview(5)
    benchmark.press_key("1")
    session.renderer.render(range(FIRST_FRAME, FIRST_FRAME + 8))
    start = time.perf_counter()
    rates = []
    while session.renderer.is_rendering:
        rates.append(benchmark.measure_playback(frame_count))
        benchmark.measure_scrub(1)
    elapsed = time.perf_counter() - start
    benchmark.print_result(f"playing and scrubbing in a render of {elapsed:.0f} s: {min(rates):.1f} frames/s at worst")


def run_4k_benchmark(benchmark: PanelBenchmark) -> None:
    frame_count = len(benchmark.session.timeline.marked_range)
    benchmark.press_key("1")
    benchmark.measure_display_latency()
    benchmark.pop_stall_summary()
    benchmark.print_result(f"scrub, uncached: the last frame shows after {benchmark.measure_scrub(3):.2f} s")
    benchmark.print_result(f"playback, first pass: {benchmark.measure_playback(frame_count):.1f} frames/s")
    loader = benchmark.session.frame_loader
    print(f"  {len(loader.get_cached_frames())} frames cached in {loader.cache.used_bytes / 1e6:.0f} MB")
    benchmark.print_result(f"playback, second pass: {benchmark.measure_playback(frame_count):.2f} frames/s")
    benchmark.measure_preview(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("sizes", nargs="*", default=["2k", "4k"], help=", ".join(SIZES))
    parser.add_argument("--cache", type=int, default=4000, metavar="MB", help="as for unwire view")
    options = parser.parse_args()
    apply_standalone_style(application := QApplication([]))
    with tempfile.TemporaryDirectory() as os.environ[AUTOSAVE_DIRECTORY_VARIABLE]:
        for name in options.sizes:
            size = SIZES[name]
            root = options.directory.absolute()
            run_in_new_process(make_shot, root, size)
            print(f"{size.width}x{size.height}, {size.frames} frames, {size.wires} wires, {application.platformName()}")
            benchmark = PanelBenchmark(size.get_directory(root) / "shot.unwire", options.cache)
            (run_4k_benchmark if name == "4k" else run_2k_benchmark)(benchmark)
            benchmark.close()


if __name__ == "__main__":
    main()
