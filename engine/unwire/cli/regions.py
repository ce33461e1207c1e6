"""The options that draw a region on the command line, and their conversion to marks."""

from typing import Annotated

from typer import Option

from unwire.errors import InputError
from unwire.shot import Dab, Key, Mark, Point, Shape, Stroke

PANEL = "Region"
DEFAULT_BRUSH_SIZE = 20.0
DEFAULT_HARDNESS = 0.5

Boxes = Annotated[
    list[str] | None,
    Option("--box", metavar='"X,Y X,Y"', help="Two opposite corners: pixels from the top left.", rich_help_panel=PANEL),
]
Polygons = Annotated[
    list[str] | None, Option("--polygon", metavar='"X,Y ..."', help="Three or more corners.", rich_help_panel=PANEL)
]
Feather = Annotated[float, Option(metavar="PX", help="The soft edge outside a box or polygon.", rich_help_panel=PANEL)]
Strokes = Annotated[
    list[str] | None, Option("--stroke", metavar='"X,Y ..."', help="The path of a round brush.", rich_help_panel=PANEL)
]
BrushSize = Annotated[float, Option(metavar="PX", help="The brush's diameter.", rich_help_panel=PANEL)]
Hardness = Annotated[float, Option(metavar="0-1", help="The opaque fraction of the brush.", rich_help_panel=PANEL)]
Opacity = Annotated[float, Option(metavar="0-1", help="The opacity of the new marks.", rich_help_panel=PANEL)]
Erase = Annotated[bool, Option("--erase", help="Subtract the new marks from the region.", rich_help_panel=PANEL)]


def parse_polygon(text: str, frame: int, feather: float = 0, opacity: float = 1) -> Shape:
    positions = _parse_positions(text)
    if len(positions) < 3:
        raise InputError(f"a polygon needs at least 3 points, not {len(positions)}")
    return _create_polygon(positions, frame, feather, opacity)


def parse_marks(
    boxes: list[str] | None,
    polygons: list[str] | None,
    strokes: list[str] | None,
    *,
    frame: int,
    feather: float,
    size: float,
    hardness: float,
    opacity: float,
) -> list[Mark]:
    """Return the marks of the region options. Shapes are keyed on `frame`. Raises InputError."""
    marks: list[Mark] = [parse_polygon(text, frame, feather, opacity) for text in polygons or ()]
    for text in boxes or ():
        if len(corners := _parse_positions(text)) != 2:
            raise InputError(f'--box needs 2 opposite corners, such as "10,20 110,80", not {len(corners)}')
        (left, top), (right, bottom) = corners
        marks.append(
            _create_polygon([(left, top), (right, top), (right, bottom), (left, bottom)], frame, feather, opacity)
        )
    for text in strokes or ():
        marks.append(Stroke(tuple(Dab(x, y) for x, y in _parse_positions(text)), size, hardness, opacity))
    return marks


def _create_polygon(positions: list[tuple[float, float]], frame: int, feather: float, opacity: float) -> Shape:
    points = tuple(Point(x, y, feather=feather, incoming=(0, 0), outgoing=(0, 0)) for x, y in positions)
    return Shape((Key(frame, points, opacity),))


def _parse_positions(text: str) -> list[tuple[float, float]]:
    from unwire.roto.tracking.points import parse_points

    return parse_points(text)
