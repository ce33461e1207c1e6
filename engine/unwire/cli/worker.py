"""`unwire worker`."""

import os
import sys
from typing import Annotated

from typer import Option

from unwire.errors import InputError


def worker(
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the network runs.")] = "auto",
    cache: Annotated[int, Option(metavar="MB", min=0, help="Memory for decoded frames.")] = 2000,
    nice: Annotated[int, Option(metavar="N", min=0, help="Lower the CPU priority. Ignored on Windows.")] = 0,
) -> None:
    """Serve a panel over standard input and output. Panels start this command automatically."""
    if sys.stdin.isatty():
        raise InputError("the panel starts this command; open the panel with `unwire view`")
    if nice and sys.platform != "win32":
        os.nice(nice)
    from unwire.worker.server import serve_requests

    serve_requests(device, cache)
