"""The legend of the visible overlays, at the viewer's top left."""

from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter

from unwire.client.untracked import list_untracked_wires
from unwire.shot.settings import REMOVE_ALL
from unwire_ui.models.timeline import RENDERED
from unwire_ui.session.frame_loader import needs_repair
from unwire_ui.session.session import Session
from unwire_ui.tools.drawing import ACCENT, DETECTED
from unwire_ui.widgets.badges import get_badge_area, paint_badge

PAINT_COLOUR = QColor(255, 120, 220)
KEPT_COLOUR = QColor(120, 255, 170)
DROPPED_COLOUR = QColor(185, 185, 185)
_SOURCE_LABELS = {
    "Earlier frames": QColor(70, 160, 255),
    "Later frames": QColor(250, 215, 70),
    "Earlier and later": QColor(70, 205, 175),
    "Paint": PAINT_COLOUR,
    "Generated": QColor(255, 85, 50),
}
SOURCE_COLOURS = list(_SOURCE_LABELS.values())
"""In the order of the worker's `pixel_sources.SOURCE_KINDS`."""

_ERROR_LABELS = {"Expected error, of 255": None, "4 to 8": QColor(255, 200, 40), "Over 8": QColor(255, 40, 40)}
_REFINED_COLOUR = QColor(40, 230, 200)
_OPACITY_COLOUR = QColor(255, 235, 60)
_SPACING = 4

LegendRow = dict[str, QColor | None]


def paint_legend(painter: QPainter, session: Session, corner: QPointF, right: float) -> None:
    """Draw each row from `corner`, wrapping at `right`."""
    position = QPointF(corner)
    line_height = painter.fontMetrics().height() + 6 + _SPACING
    for row in list_legend_rows(session):
        for text, colour in row.items():
            if position.x() > corner.x() and get_badge_area(painter, position, text, bool(colour)).right() > right:
                position = QPointF(corner.x(), position.y() + line_height)
            position += QPointF(paint_badge(painter, position, text, colour) + _SPACING, 0)
        position = QPointF(corner.x(), position.y() + line_height)


def list_legend_rows(session: Session) -> list[LegendRow]:
    """Return each visible overlay's labels and their colours, after any caveat about the preview."""
    view_settings = session.view_settings.value
    attention_settings = session.attention_settings.value
    shot = session.frame_loader.state.shot
    rows = _list_caveats(session)
    if attention_settings.shown:
        kinds = session.inspector.source_kinds
        rows.append({text: colour for kind, (text, colour) in enumerate(_SOURCE_LABELS.items()) if kind in kinds})
    has_windows = session.inspector.tile or (attention_settings.shown and attention_settings.windows)
    if has_windows and attention_settings.kept and session.inspector.layer_count:
        suffix = "" if attention_settings.alpha is None else f" at alpha {attention_settings.alpha:.2f}"
        rows.append({f"Window kept{suffix}": KEPT_COLOUR, "Dropped": DROPPED_COLOUR})
    if view_settings.error_overlay:
        rows.append(dict(_ERROR_LABELS))
    if view_settings.paint_overlay:
        rows.append({"Painted": PAINT_COLOUR})
    if view_settings.refined_overlay:
        rows.append({"Refined matte": _REFINED_COLOUR})
    if view_settings.opacity_overlay:
        wires = [wire for wire in shot.wires if wire.enabled and session.is_in_displayed_view(wire)]
        is_refined = any(shot.get_removal(wire) != REMOVE_ALL for wire in wires)
        rows.append({"Wire opacity" if is_refined or not wires else "No opacity: removal is all": _OPACITY_COLOUR})
    return list(filter(None, rows))


def _list_caveats(session: Session) -> list[LegendRow]:
    timeline = session.timeline
    rows: list[LegendRow] = []
    shows_preview = any(map(needs_repair, session.frame_loader.get_visible_kinds()))
    if shows_preview and timeline.states.get(timeline.frame) != RENDERED and timeline.first < timeline.last:
        untracked = list_untracked_wires(session.frame_loader.state.shot, timeline.frame)
        if names := [wire.name for wire in untracked if session.is_in_displayed_view(wire)]:
            subject = f'"{names[0]}" is' if len(names) == 1 else f"{len(names)} wires are"
            rows.append({f"{subject} untracked: previewed without donors": ACCENT})
    if session.wire_detector.is_loading:
        rows.append({"Looking for wires": DETECTED})
    return rows
