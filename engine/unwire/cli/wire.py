"""`unwire wire`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from unwire.cli import regions
from unwire.cli.frame_ranges import parse_range_option
from unwire.cli.roto import ShotFile
from unwire.errors import InputError
from unwire.shot import Attachment, Shot, Spline, Wire, is_lost, load


def edit_wire(
    shot_file: ShotFile,
    name: Annotated[str, Argument(metavar="WIRE", help="The wire's name.")],
    lifetime: Annotated[
        str | None, Option(metavar="RANGES", help="The frames on which the wire exists, such as 1001-1010,1020-end.")
    ] = None,
    attach: Annotated[
        str | None, Option(metavar='"X,Y ..."', help="A polygon, such as a shackle, that follows the nearest end.")
    ] = None,
    frame: Annotated[int | None, Option(metavar="N", help="The frame that the polygon is on.")] = None,
    feather: Annotated[float, Option(metavar="PX", help="The soft edge outside the polygon.")] = 0,
    rotate: Annotated[bool, Option(help="Turn the polygon with the wire's end.")] = True,
    detach: Annotated[bool, Option("--detach", help="Delete the shapes that are already attached.")] = False,
) -> None:
    """Set a wire's lifetime, or attach a shape to its end."""
    from unwire.roto.tracking.merging import update_shot_file

    if (attach is None) != (frame is None):
        raise InputError("--attach and --frame must be given together")

    def change_shot(shot: Shot) -> Shot:
        wire = shot.wire(name)
        if lifetime is not None:
            wire = replace(wire, lifetime=parse_range_option(lifetime))
        if detach:
            wire = replace(wire, attachments=())
        if attach is not None and frame is not None:
            if isinstance(wire.source, Spline) and is_lost(wire.source, frame):
                raise InputError(f'wire "{name}" is lost here, so nothing can be attached to it', shot_file, frame)
            attachment = Attachment(regions.parse_polygon(attach, frame, feather), rotate)
            wire = replace(wire, attachments=(*wire.attachments, attachment))
        return shot.with_wire(wire)

    if lifetime is not None or attach is not None or detach:
        update_shot_file(shot_file, change_shot)
    print(f"{shot_file}: {_describe_wire(load(shot_file).wire(name))}")


def _describe_wire(wire: Wire) -> str:
    count = len(wire.attachments)
    return f'wire "{wire.name}": frames {wire.lifetime}; {count} attached shape{"s" * (count != 1)}'
