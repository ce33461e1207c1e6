"""`unwire demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from unwire.cli.progress import show_progress


def demo(directory: Annotated[Path, Option("-o", "--output", metavar="DIR")] = Path("unwire-demo")) -> None:
    """Generate a small shot, repair it, and write a before-and-after image."""
    from unwire.demo.shot import COMPARISON_FILE_NAME, make_shot, write_comparison_image
    from unwire.render import render_steps

    directory = directory.expanduser()
    print(f"Generating a shot in {directory}", flush=True)
    shot = make_shot(directory)
    show_progress(render_steps(shot), "rendered")
    write_comparison_image(shot, directory / COMPARISON_FILE_NAME)
    print(f"Before and after: {directory / COMPARISON_FILE_NAME}")
