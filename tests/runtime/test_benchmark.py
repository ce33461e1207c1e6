"""The benchmark command runs, and its tables report the measurements."""

import subprocess
import sys
from pathlib import Path

from benchmarks.shots import Size
from benchmarks.tables import format_markdown
from benchmarks.tasks import Case


def run_benchmark(directory, *options):
    command = [sys.executable, "-m", "benchmarks", "--folder", directory, *options]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout


def test_benchmark_times_both_entry_points_and_saves_the_results(tmp_path):
    output = run_benchmark(tmp_path, "--size", "320x180", "--frames", "2", "--length", "short", "--task", "draft")
    assert "Times the floor" in output
    assert all(f"| 320x180, 2 frames | draft | {entry_point} |" in output for entry_point in ("cli", "worker"))
    assert run_benchmark(tmp_path, "--saved") == output


def test_tables_report_ratios_and_failures():
    short, long = Size(64, 32, 4), Size(64, 32, 40)
    results = {
        Case(short, "floor"): {"seconds": 2},
        Case(short, "final"): {"seconds": 8, "peak_mb": 100},
        Case(long, "final"): {"seconds": 76, "peak_mb": 110},
        Case(long, "qc"): {"error": "the disk is full"},
    }
    lines = format_markdown({case: result | {"hardware": "a card"} for case, result in results.items()}).splitlines()
    assert "| 64x32, 4 frames | final | cli | 8.0 | 2.000 | 0.500 | 4.0 | 0.5 | 100 MB |" in lines
    assert "| 64x32, 4 frames | final | cli | 9.50 | 1.10 |" in lines
    assert lines[0] == "a card" and lines[-1] == "| 64x32, 40 frames | qc | cli | the disk is full |"
