"""Line icons on a 16-pixel grid, rendered at 1x and 2x."""

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

# Each value is (stroked path, filled path).
_ICONS = {
    "select": ("", "M4 1.5v12l3-3 2 4.3 1.9-.9-2-4.2H13z"),
    "pick": ("M9 1L5.5 15M2 4.5l1.8.8M2 9l1.8-.6", "M8.5 6.5v7.5l1.9-1.8 1.3 2.7 1.3-.6-1.3-2.6h2.6z"),
    "restore": (
        "M14.5 4.5L10 9M2 1.5v3.3h3.3M2.3 4.5C4 1.8 7 1.3 9.5 2.8",
        "M8.5 8.7l2 2C10.3 14 7 14.8 4.3 14.4 6.3 13 5.3 9.2 8.5 8.7z",
    ),
    "region": ("M2 5V2h3M7 2h2M11 2h3v3M14 7v2M14 11v3h-3M9 14H7M5 14H2v-3M2 9V7", "M5.5 5.5h5v5h-5z"),
    "region brush": (
        "M2 5V2h3M7 2h2M2 9V7M14.5 4.5L10 9",
        "M8.5 8.7l2 2C10.3 14 7 14.8 4.3 14.4 6.3 13 5.3 9.2 8.5 8.7z",
    ),
    "spline": ("M3 13C4 6 12 10 13 3", "M1 11h4v4H1zM11 1h4v4h-4z"),
    "redraw": ("M5 14C6 8 12 9 13 3M2 8.5l.8-2M3.8 4.8l1.4-1.4M7 2.3l1.5-.5", "M3.2 11.5h3.6V15H3.2zM11 1h4v4h-4z"),
    "shape": ("M3 4C7 1 12 2 13 6S10 14 6 13 1 7 3 4z", "M1.5 2.5h3v3h-3zM11.5 4.5h3v3h-3zM4.5 11.5h3v3h-3z"),
    "holdout": ("M12.5 1l-1 3M8.5 13l-.7 2.3M8 3.5a2.4 2.4 0 100 4.8 2.4 2.4 0 000-4.8M2.5 13.5c0-5 11-5 11 0z", ""),
    "brush": ("M14 2L7.5 8.5", "M6 8l2.2 2.2C8 13.5 4.5 14.5 1.5 14 3.8 12.5 2.5 8.5 6 8z"),
    "eraser": ("M9.5 2.5l4.5 4.5-6.5 6.5H4.5L1.5 10.5zM5.5 6.5L10 11M7.5 13.5H14", ""),
    "inspect": ("M6.5 2a4.5 4.5 0 100 9 4.5 4.5 0 000-9M10 10l4.5 4.5M6.5 4.5v4M4.5 6.5h4", ""),
    "grain": (
        "",
        "M2 2h2v2H2zM8 2h2v2H8zM12 4h2v2h-2zM5 5h2v2H5z"
        "M2 8h2v2H2zM9 7h2v2H9zM6 10h2v2H6zM12 10h2v2h-2zM2 13h2v2H2zM9 13h2v2H9z",
    ),
    "matte overlay": ("M1.5 2.5h13v11h-13z", "M9 2.5h3.5L7 13.5H3.5z"),
    "error": ("M8 2a6 6 0 100 12A6 6 0 008 2", "M8 2a6 6 0 000 12z"),
    "attention": ("M2 2h12v12H2zM6 2v12M10 2v12M2 6h12M2 10h12", "M6 2h4v4H6zM6 6h4v4H6zM2 10h4v4H2z"),
    "pause": ("", "M3.5 2.5h3.2v11H3.5zM9.3 2.5h3.2v11H9.3z"),
    "first": ("M3.5 3v10", "M13 3v10L5 8z"),
    "last": ("M12.5 3v10", "M3 3v10l8-5z"),
    "previous key": ("M6 4.5L2.5 8 6 11.5", "M11 4.5L14.5 8 11 11.5 7.5 8z"),
    "next key": ("M10 4.5L13.5 8 10 11.5", "M5 4.5L8.5 8 5 11.5 1.5 8z"),
    "step back": ("M10 3.5L5.5 8l4.5 4.5", ""),
    "step on": ("M6 3.5L10.5 8 6 12.5", ""),
    "play back": ("", "M13 2v12L3 8z"),
    "play": ("", "M3 2v12l10-6z"),
    "loop": ("M2.5 8V5.5a1 1 0 011-1H13M11 2l2.5 2.5L11 7M13.5 8v2.5a1 1 0 01-1 1H3M5 14l-2.5-2.5L5 9", ""),
    "in": ("M9.5 2.5H6v11h3.5", ""),
    "out": ("M6.5 2.5H10v11H6.5", ""),
    "set key": ("M12.5 2v5M10 4.5h5", "M6 4.5L10.5 9 6 13.5 1.5 9z"),
    "remove key": ("M10 4.5h5M6 5l4 4-4 4-4-4z", ""),
    "remove": ("M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9M6.7 7v4M9.3 7v4", ""),
    "add": ("M8 3.5v9M3.5 8h9", ""),
    "close": ("M4 4l8 8M12 4l-8 8", ""),
    "folder": ("M1.5 3.5h4.5l1.5 2h7v7.5h-13z", ""),
}
_COLOURS = (
    (QIcon.Mode.Normal, QIcon.State.Off, "#cfcfcf"),
    (QIcon.Mode.Normal, QIcon.State.On, "#f7931e"),
    (QIcon.Mode.Disabled, QIcon.State.Off, "#686868"),
)


def create_icon(name: str) -> QIcon:
    stroke_path, fill_path = _ICONS[name]
    icon = QIcon()
    for mode, state, colour in _COLOURS:
        stroke = f'fill="none" stroke="{colour}" stroke-width="1.3" stroke-linecap="round" stroke-linejoin="round"'
        paths = "".join(
            f'<path d="{path}" {attributes}/>'
            for path, attributes in ((fill_path, f'fill="{colour}"'), (stroke_path, stroke))
            if path
        )
        renderer = QSvgRenderer(QByteArray(f'<svg viewBox="0 0 16 16">{paths}</svg>'.encode()))
        for size in (16, 32):
            pixmap = QPixmap(size, size)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                renderer.render(painter)
            icon.addPixmap(pixmap, mode, state)
    return icon
