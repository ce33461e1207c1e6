"""`unwire view`."""

import importlib.util
from typing import Annotated

from typer import Argument, Exit, Option

from unwire.errors import MachineError


def view(
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", help="A plate, such as plate.####.exr, or a .unwire shot file.")
    ] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the network runs.")] = "auto",
    cache: Annotated[
        int, Option(metavar="MB", min=200, help="Memory for frames: half for playback, half for repairs.")
    ] = 4000,
) -> None:
    """Open the panel: draw and track wires, preview, inspect and render."""
    from unwire.runtime.devices import validate_device

    validate_device(device)
    if importlib.util.find_spec("PySide6") is None:
        raise MachineError("the panel needs Qt; run `python install.py`, or `pip install PySide6-Essentials`")
    try:
        from unwire_ui.window import run
    except ImportError as error:
        raise MachineError(f"Qt does not load ({error}); docs/panel.md lists the libraries that it needs") from error
    raise Exit(run(source, device, cache))
