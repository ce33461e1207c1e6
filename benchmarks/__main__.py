"""Times the whole product on generated shots, and prints the figures as Markdown tables.

python -m benchmarks                                    # everything, on the CPU
python -m benchmarks --device cuda                      # renders on a GPU, and how far they are from the CPU's
python -m benchmarks --size 2k --task final draft --length short --interface cli

Each time covers an entire process, including start-up; a preview's starts once the worker is ready. `rerun` is a
render with every frame up to date, and `no-network` a final render whose networks return at once. Through the worker,
`matte` is the panel's matte view of every frame. Both `level` shots are longer than the 33 frames that a render caches,
so both reach steady-state memory use.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import describe_hardware, run_in_new_process
from benchmarks.shots import Size, make_shot
from benchmarks.tables import Results, format_markdown
from benchmarks.tasks import INTERFACES, PREREQUISITES, RENDERS, TASKS, Case, TaskFailedError, run_case
from unwire.errors import UnwireError

SIZES = {"720p": Size(1280, 720, 6), "2k": Size(2048, 1080, 6), "4k": Size(4096, 2160, 4)}
TINY = Size(320, 180, 2)
LENGTHS = ("short", "long", "level")
RUNTIMES = ("onnx", "torch")
_LEVEL_FRAMES = 36
_GPU_FRAMES = 24
_SHORT_ONLY = ("start-up", "preview", "agreement")


def parse_size(text: str) -> Size:
    width, _, height = text.lower().partition("x")
    return SIZES.get(text.lower()) or Size(int(width), int(height), SIZES["2k"].frames)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--size", nargs="+", type=parse_size, metavar="SIZE", help="720p, 2k, 4k or WIDTHxHEIGHT")
    add("--task", nargs="+", choices=[task for task in TASKS if task != "floor"])
    add("--length", nargs="+", choices=LENGTHS, help="long is ten times short; level is the first size's final render")
    add("--interface", nargs="+", choices=list(INTERFACES), help="default: both, the worker on short shots only")
    add("--frames", type=int, help="the frame count of a short shot")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--runtime", nargs="+", choices=RUNTIMES, default=RUNTIMES, help="the CUDA runtimes")
    add("--folder", type=Path, default=Path("build/benchmarks"), help="the directory for shots and results.jsonl")
    add("--saved", action="store_true", help="only print the latest saved result of every case")
    options = parser.parse_args()
    if options.frames is not None and options.frames < 2:
        parser.error("--frames must be 2 or more")
    return options


def list_cases(options: argparse.Namespace) -> Iterator[Case]:
    gpu = options.device == "cuda"
    sizes = options.size or [size for name, size in SIZES.items() if not (gpu and name == "720p")]
    tasks = options.task or (["final", "agreement"] if gpu else [task for task in TASKS if task != "agreement"])
    devices = [f"cuda/{runtime}" for runtime in options.runtime] if gpu else ["cpu"]
    interfaces = options.interface or (["cli"] if gpu else list(INTERFACES))
    for length in options.length or LENGTHS[: 2 if gpu else 3]:
        for size in sizes[:1] if length == "level" else sizes:
            short = options.frames or (_GPU_FRAMES if gpu else size.frames)
            counts = {"short": [short], "long": [10 * short], "level": [_LEVEL_FRAMES, 10 * _LEVEL_FRAMES]}[length]
            selected = [task for task in TASKS if task in tasks and task != "floor"]
            selected = [task for task in selected if length == "short" or task not in _SHORT_ONLY]
            selected = [task for task in selected if length != "level" or task == "final"]
            case_interfaces = interfaces if length == "short" or options.interface else ["cli"]
            for count in counts:
                shot = size._replace(frames=count)
                if RENDERS.keys() & selected:
                    yield Case(shot, "floor")
                for device, interface, task in itertools.product(devices, case_interfaces, selected):
                    if task in INTERFACES[interface]:
                        yield Case(shot, task, interface, device)


def run_cases(cases: list[Case], directory: Path) -> Iterator[tuple[Case, dict]]:
    for _, group in itertools.groupby(cases, lambda case: (case.size, case.interface, case.device)):
        completed = set()
        with tempfile.TemporaryDirectory(prefix="work-", dir=directory) as work_directory:
            for case in group:
                if not completed:
                    run_in_new_process(make_shot, directory, case.size)
                try:
                    for task in (
                        *(task for task in PREREQUISITES.get(case.task, ()) if task not in completed),
                        case.task,
                    ):
                        metrics = run_in_new_process(
                            run_case, case._replace(task=task), directory, Path(work_directory)
                        )
                        completed.add(task)
                except (TaskFailedError, UnwireError) as error:
                    metrics = {"error": str(error)}
                yield case, metrics


def load_results(path: Path) -> Results:
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {Case(Size(*size), *rest): record for record in records for size, *rest in [record.pop("case")]}


def main() -> int:
    options = parse_arguments()
    directory = options.folder.absolute()
    log = directory / "results.jsonl"
    if options.saved:
        print(format_markdown(load_results(log)))
        return 0
    directory.mkdir(parents=True, exist_ok=True)
    cases = list(dict.fromkeys(list_cases(options)))
    hardware_text = describe_hardware()
    results = {}
    # Warm the kernel cache, so that compilation is not timed.
    warm_up_cases = (case for case in cases if case.size != TINY and case.task in (*RENDERS, "track", "matte", "qc"))
    list(run_cases(list(dict.fromkeys(Case(TINY, case.task) for case in warm_up_cases)), directory))
    for number, (case, metrics) in enumerate(run_cases(cases, directory), 1):
        results[case] = metrics | {"hardware": hardware_text}
        with log.open("a") as file:
            print(json.dumps({"case": case, **results[case]}), file=file)
        outcome = metrics.get("error") or f"{metrics['seconds']:.2f} s"
        print(f"{number}/{len(cases)} {', '.join(map(str, case))}: {outcome}", file=sys.stderr)
    print(format_markdown(results))
    return any("error" in metrics for metrics in results.values())


if __name__ == "__main__":
    sys.exit(main())
