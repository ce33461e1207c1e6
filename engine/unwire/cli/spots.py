"""`unwire spots`."""

import json
from typing import Annotated

from typer import Option

from unwire.cli import options
from unwire.cli.progress import print_note
from unwire.cli.roto import ShotFile
from unwire.errors import InputError
from unwire.shot import load


def list_spots(
    shot_file: ShotFile,
    frames: options.Frames = None,
    count: Annotated[int, Option(metavar="N", min=1, help="The number of spots to list.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the spots of a rendered shot where the repair is most likely to be wrong."""
    from unwire.plates.sequence import describe_frames
    from unwire.render.shot_loader import open_plate
    from unwire.render.worst_spots import list_worst_spots

    shot = load(shot_file)
    spots, missing_frames = list_worst_spots(shot, options.parse_frame_option(frames))
    if missing_frames:
        cause = f"frames {describe_frames(missing_frames)} are not rendered from this shot; run `unwire render`"
        if not spots:
            raise InputError(cause, shot_file)
        print_note(cause)
    plate = open_plate(shot)
    display = plate.read_geometry(plate.frames[0]).display
    listed = [spot._replace(window=spot.window.translate_by(-display.x, -display.y)) for spot in spots[:count]]
    if as_json:
        print(json.dumps([spot._asdict() for spot in listed]))
        return
    for frame, window, error, view in listed:
        box = f'--box "{window.x},{window.y} {window.right},{window.bottom}"'
        print(f"error {error:5.1f}  --frames {frame} {box}" + (f" --view {view}" if view else ""))
