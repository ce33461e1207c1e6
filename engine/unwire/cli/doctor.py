"""`unwire doctor`."""

import importlib
import itertools
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import unwire
from unwire.errors import UnwireError, is_out_of_memory

if TYPE_CHECKING:
    from unwire.runtime.raformer import Raformer

_REQUIRED_MODULES = {
    "numpy": "numpy",
    "numba": "numba",
    "opencv-python-headless": "cv2",
    "OpenImageIO": "OpenImageIO",
    "OpenEXR": "OpenEXR",
    "opencolorio": "PyOpenColorIO",
    "defusedxml": "defusedxml",
    "isal": "isal",
    "av": "av",
}
_OPTIONAL_PACKAGES = {
    "PySide6-Essentials": "needed only by `unwire view`; `python install.py` adds it where Qt has a wheel",
    "torch": "needed only by `unwire train`; `python install.py --train` adds it",
}
_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")
_REINSTALL_ADVICE = "run `python install.py`"


class Finding(NamedTuple):
    status: str  # ok, note or FAIL
    subject: str
    text: str


def doctor(
    colourspaces: Annotated[bool, typer.Option("--colourspaces", help="List the colour spaces and exit.")] = False,
) -> None:
    """Check versions, devices and weights, and report how to fix any problem."""
    if colourspaces:
        from unwire.plates.colour import list_colourspaces

        print("\n".join(list_colourspaces()))
        return
    print(f"Unwire {unwire.__version__}, Python {platform.python_version()} at {sys.executable}, {platform.platform()}")
    _print_findings(_check_packages())
    from unwire.cli.compile_progress import show_compile_progress

    with show_compile_progress():
        _print_findings(itertools.chain(_check_colour_config(), _check_networks(), _check_analysis_networks()))
        _print_findings(_check_render())
    print("Ready to render.")


def _print_findings(findings: Iterator[Finding]) -> None:
    """Print each finding as it is made. Afterwards, exit 1 if any has failed."""
    has_failed = False
    for status, subject, text in findings:
        print(f"{status:5}{subject:24}{text}", flush=True)
        has_failed |= status == "FAIL"
    if has_failed:
        raise typer.Exit(1)


def _raise_if_out_of_memory(error: Exception) -> None:
    """A failed allocation is not an installation error, so it gets no advice to reinstall."""
    if is_out_of_memory(error):
        raise error


def _get_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _check_packages() -> Iterator[Finding]:
    runtimes = [name for name in _RUNTIMES if _get_version(name)]
    for package, module in (
        _REQUIRED_MODULES | {(runtimes or _RUNTIMES)[-1 if runtimes else 0]: "onnxruntime"}
    ).items():
        try:
            loaded = importlib.import_module(module)
            yield Finding("ok", package, _get_version(package) or getattr(loaded, "__version__", "version unknown"))
        except (ImportError, OSError) as error:
            _raise_if_out_of_memory(error)
            yield Finding("FAIL", package, f"{error}; {_REINSTALL_ADVICE}, or `pip install {package}`")
    if len(runtimes) > 1:
        fix = f"`pip uninstall {' '.join(_RUNTIMES)}`, then {_REINSTALL_ADVICE}"
        yield Finding("FAIL", "onnxruntime", f"both builds are installed, and overwrite each other; {fix}")
    for package, purpose in _OPTIONAL_PACKAGES.items():
        version = _get_version(package)
        yield Finding("ok", package, version) if version else Finding("note", package, f"not installed: {purpose}")


def _check_colour_config() -> Iterator[Finding]:
    from unwire.plates.colour import list_colourspaces

    try:
        source = os.environ.get("OCIO") or "the built-in ACES config"
        yield Finding("ok", "colour", f"{len(list_colourspaces())} colour spaces, from {source}")
    except UnwireError as error:
        _raise_if_out_of_memory(error)
        yield Finding("FAIL", "colour", f"{error}; correct or unset OCIO")


def _check_networks() -> Iterator[Finding]:
    from unwire.concurrency import get_core_count
    from unwire.runtime.raformer import BUNDLED_MODEL_PATHS, Raformer
    from unwire.runtime.selftest import run_self_test

    try:
        cpu = Raformer(device="cpu")
        draft = Raformer(BUNDLED_MODEL_PATHS["draft"], "cpu")
    except UnwireError as error:
        _raise_if_out_of_memory(error)
        yield Finding("FAIL", "weights", f"{error}; {_REINSTALL_ADVICE}")
        return
    yield Finding("ok", "weights", f"Raformer {cpu.digest}, {cpu.path}")
    yield Finding("ok", "draft weights", f"Raformer {draft.digest}, {draft.path}")
    passed, text = run_self_test(cpu)
    text = f"{get_core_count(None)} cores; {text}"
    yield Finding("ok", "cpu", text) if passed else Finding("FAIL", "cpu", f"{text}; {_REINSTALL_ADVICE}")
    yield from _check_cuda(cpu)


def _check_cuda(cpu: Raformer) -> Iterator[Finding]:
    """Test each CUDA runtime, in the order that a render tries them."""
    from unwire.runtime import driver, gpu
    from unwire.runtime.raformer import Raformer
    from unwire.runtime.selftest import check_gpu_agreement, run_self_test

    driver_error = driver.find_driver().error_message
    runtimes = gpu.list_installed_runtimes()
    has_working_runtime = False
    if driver_error or not runtimes:
        advice = "there is an NVIDIA driver; to use it, run `python install.py --device cuda`"
        yield Finding("note", "cuda", f"{driver_error}; renders use the CPU" if driver_error else advice)
        return
    for runtime in runtimes:
        subject = f"cuda, {gpu.RUNTIMES[runtime]}"
        try:
            network = Raformer(device="cuda", runtime=runtime)
            agrees, agreement_text = check_gpu_agreement(network, cpu)
            passed, self_test_text = run_self_test(network)
        except gpu.NoGpuError as error:
            status = "FAIL" if error.is_wrong_result else "note"
            yield Finding(status, subject, error.cause.removeprefix("--device cuda: "))
        except UnwireError as error:
            _raise_if_out_of_memory(error)
            yield Finding("FAIL", subject, str(error))
        else:
            has_working_runtime = True
            status, advice = ("ok", "") if agrees and passed else ("FAIL", "; render with --device cpu")
            yield Finding(status, subject, f"{agreement_text}; {self_test_text}{advice}")
    if not has_working_runtime:
        yield Finding("note", "cuda", "renders use the CPU. Check the driver with nvidia-smi")


def _check_render() -> Iterator[Finding]:
    """This also compiles the inpainting kernels, so that the first real render starts faster."""
    from unwire.demo.scene import FIRST_FRAME
    from unwire.demo.shot import make_shot
    from unwire.render import render
    from unwire.shot import DOBI, Settings

    start_time = time.perf_counter()
    try:
        with tempfile.TemporaryDirectory() as directory:
            shot = make_shot(Path(directory), 192, 108, 3)
            for settings in (Settings(), Settings(quality="draft"), Settings(engine=DOBI, dobi_grain="match")):
                render(replace(shot, settings=settings), frames=[FIRST_FRAME + 1], device="cpu")
    except (UnwireError, OSError) as error:
        _raise_if_out_of_memory(error)
        yield Finding("FAIL", "render", str(error))
        return
    yield Finding(
        "ok", "render", f"a test frame is repaired by each engine in {time.perf_counter() - start_time:.1f} s"
    )


def _check_analysis_networks() -> Iterator[Finding]:
    from unwire.runtime.detector import Detector
    from unwire.runtime.segmenter import load_bundled_segmenter

    loaders: dict[str, Callable[[], Any]] = {
        "detector": lambda: Detector(device="cpu"),
        "segmenter": load_bundled_segmenter,
    }
    for subject, load_network in loaders.items():
        try:
            network = load_network()
            yield Finding("ok", subject, f"{network.digest}, {network.path}")
        except UnwireError as error:
            _raise_if_out_of_memory(error)
            yield Finding("FAIL", subject, f"{error}; {_REINSTALL_ADVICE}")
