import os
import subprocess
import sys
from dataclasses import replace

import numpy as np

from tests.ui.driver import FRAMES, get_left_wire_positions, wait_in_event_loop
from unwire.plates.plate import Plate
from unwire.shot import is_lost, load


def test_panel_workflow_renders_same_frames_as_command_line(create_driver, directory):
    driver = create_driver()
    driver.focus_viewer()
    driver.press_keys("Ctrl+O")
    driver.enter_file_path(directory / "plate.1002.exr")
    wait_in_event_loop(lambda: driver.session.ready)
    assert driver.shot.plate == directory / "plate.####.exr"
    assert driver.timeline.marked_range == FRAMES

    driver.scrub_to(1003)
    clicks = get_left_wire_positions(directory, 1003)
    plate = driver.grab_viewer()
    driver.draw_curve(*clicks)
    driver.press_keys("T")
    driver.wait_until_idle()
    driver.press_keys("Shift+T")
    driver.wait_until_idle()
    spline = driver.shot.wire("wire1").source
    assert [key.frame for key in spline.keys] == [1003]
    assert [key.frame for key in spline.tracked] == [1001, 1002, 1004, 1005]
    assert not any(is_lost(spline, frame) for frame in FRAMES)

    driver.press_keys("Q")
    preview = driver.grab_viewer()
    tracked = driver.shot
    row, column = (round(coordinate) for coordinate in driver.to_screen(clicks[0]).toTuple()[::-1])
    near_wire = np.s_[row, column - 12 : column + 12, 2]
    assert preview[near_wire].min() > plate[near_wire].min() + 20, "the dark wire is gone from the sky"

    driver.press_keys("N")
    driver.drag_through(380 + 150j, 390 + 160j, 400 + 175j)
    assert (driver.grab_viewer() != preview).any()
    driver.press_keys("Ctrl+Z", "S")
    assert driver.shot is tracked
    assert (driver.grab_viewer() == preview).all()

    driver.type_text("output", "clean/out.####.exr", enter=False)
    driver.press_keys("F5")
    driver.wait_until_idle()
    assert driver.timeline.states == dict.fromkeys(FRAMES, "rendered")
    driver.save(directory / "job")
    assert driver.window.close()
    assert not driver.warnings

    reopened = create_driver(directory / "job.unwire")
    wait_in_event_loop(lambda: reopened.timeline.states == dict.fromkeys(FRAMES, "rendered"))
    assert reopened.shot == load(directory / "job.unwire") == replace(tracked, output=directory / "clean/out.####.exr")
    reopened.focus_viewer()
    reopened.scrub_to(1003)
    reopened.press_keys("Q")
    assert (reopened.grab_viewer() == preview).all(), "the render, read back, is what was previewed"

    command = ["render", directory / "job.unwire", "-o", directory / "cli/out.####.exr", "--device", "cpu"]
    subprocess.run([sys.executable, "-m", "unwire", *command], check=True, capture_output=True)
    for frame in FRAMES:
        name = f"out.{frame}.exr"
        assert (directory / "clean" / name).read_bytes() == (directory / "cli" / name).read_bytes()
        before, after = (
            Plate(directory / pattern).read(frame).colour.pixels for pattern in ("plate.####.exr", f"cli/{name}")
        )
        assert (before != after).any()


def test_view_command_opens_window_and_signal_stops_window_and_worker(directory, tmp_path):
    """The child process patches the image cache to raise SIGTERM when the first image arrives."""
    code = """if True:
        import atexit, signal, sys
        from unwire.cli.main import main
        from unwire_ui.session.cache import ImageCache
        from unwire_ui.session.worker_connection import WorkerConnection
        close, workers = WorkerConnection.close, []
        ImageCache.add = lambda _, image, __: print(image.data.width()) or signal.raise_signal(signal.SIGTERM)
        WorkerConnection.close = lambda self: workers.append(self.worker) or close(self)
        atexit.register(lambda: [worker.wait() or print("ended") for worker in workers if worker])
        main()
    """
    command = [sys.executable, "-c", code, "view", directory / "plate.####.exr", "--device", "cpu"]
    environment = os.environ | {"UNWIRE_AUTOSAVE": str(tmp_path)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (process.returncode, set(process.stdout.split())) == (143, {"480", "ended"}), process.stderr


def test_importing_panel_loads_no_pixel_library():
    pixel_libraries = {"numpy", "OpenImageIO", "PyOpenColorIO", "onnxruntime", "torch", "cv2", "numba"}
    code = "import sys, unwire_ui.panel, unwire_ui.window; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "PySide6.QtWidgets" in loaded
    assert not pixel_libraries & set(loaded)
