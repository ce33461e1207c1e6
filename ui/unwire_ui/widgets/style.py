"""The panel's style sheet and layout helpers. Colours come mostly from the host's palette, which is not modified."""

import html

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QBoxLayout, QLabel, QSizePolicy, QWidget

DIM_COLOUR = QColor(150, 150, 150)
TEXT_COLOUR = QColor(222, 222, 222)
_MIN_ELIDED_LENGTH = 12

STYLE_SHEET = """
QToolButton { border: 1px solid transparent; border-radius: 2px; padding: 2px 4px; }
QToolButton:hover { background: rgba(255, 255, 255, 22); }
QToolButton:checked, QToolButton:pressed { background: #222; border-color: #161616; color: #f7931e; }
QToolButton:disabled { color: #707070; }
QToolButton::menu-indicator { image: none; }
QToolButton[framed="true"] { background: #4b4b4b; border-color: #222; padding: 3px 7px; }
QToolButton[framed="true"]:hover { background: #585858; }
QToolButton[framed="true"]:checked, QToolButton[framed="true"]:pressed { background: #222; }
QToolButton[framed="true"]:disabled { background: #3c3c3c; }
QTabWidget::pane { border: none; border-top: 1px solid #1e1e1e; }
QTabBar::tab { padding: 5px 8px; color: #9a9a9a; border-bottom: 2px solid transparent; }
QTabBar::tab:hover { color: #ddd; }
QTabBar::tab:selected { color: #eee; border-bottom-color: #f7931e; }
QSplitter::handle { background: #222; }
QTreeWidget { border: 1px solid #1e1e1e; background: #2a2a2a; outline: none; }
QTreeWidget::item { padding: 2px 0; }
QTreeWidget::item:selected { background: #6b4a22; color: #fff; }
QProgressBar { border: none; background: #1e1e1e; max-height: 6px; }
QProgressBar::chunk { background: #f7931e; }
QLabel[role="note"] { color: #969696; }
QLabel[role="heading"] { color: #b9b9b9; font-weight: bold; border-bottom: 1px solid #454545; padding: 6px 0 2px 0; }
#banner { background: #4d3415; border: 1px solid #b06c1a; border-radius: 3px; }
#banner QLabel { color: #f4e6d4; }
"""


def create_standalone_palette() -> QPalette:
    """Return a palette with Nuke's greys and orange, for use outside Nuke."""
    palette = QPalette(QColor(60, 60, 60), QColor(50, 50, 50))
    role = QPalette.ColorRole
    for colour_role in (role.WindowText, role.Text, role.ButtonText, role.ToolTipText):
        palette.setColor(colour_role, TEXT_COLOUR)
        palette.setColor(QPalette.ColorGroup.Disabled, colour_role, QColor(112, 112, 112))
    for colour_role, colour in {
        role.Base: QColor(34, 34, 34),
        role.AlternateBase: QColor(46, 46, 46),
        role.ToolTipBase: QColor(30, 30, 30),
        role.PlaceholderText: QColor(125, 125, 125),
        role.Highlight: QColor(247, 147, 30),
        role.HighlightedText: QColor(20, 20, 20),
    }.items():
        palette.setColor(colour_role, colour)
    return palette


def format_tooltip(text: str) -> str:
    """Escape `text` for a tooltip. Qt would otherwise interpret a wire name such as <b> as markup."""
    return f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>"


def add_break_points(text: str) -> str:
    """Insert a zero-width space after each path separator, so that paths can wrap."""
    return text.replace("/", "/\N{ZERO WIDTH SPACE}").replace("\\", "\\\N{ZERO WIDTH SPACE}")


def create_label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setProperty("role", role)
    label.setWordWrap(wrap)
    return label


class ElidedLabel(QLabel):
    """A plain-text label that elides its text instead of widening the panel."""

    def __init__(self, colour: QColor = DIM_COLOUR) -> None:
        super().__init__()
        self._colour = colour
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(self._colour)
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
            # Very short elided text is unreadable, so draw nothing.
            if text == self.text() or len(text) > _MIN_ELIDED_LENGTH:
                painter.drawText(self.rect(), self.alignment(), text)


def create_box(
    *children: QWidget | None,
    vertical: bool = False,
    margin: int = 0,
    spacing: int = 4,
    container: QWidget | None = None,
) -> QWidget:
    """Lay out `children` in a row or column, in `container` or a new widget. None adds a stretch."""
    widget = container or QWidget()
    layout = QBoxLayout(QBoxLayout.Direction.TopToBottom if vertical else QBoxLayout.Direction.LeftToRight, widget)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for child in children:
        if child is None:
            layout.addStretch()
        else:
            layout.addWidget(child)
    return widget


def set_expanding(widget: QWidget, vertical: bool = False) -> QWidget:
    """Make `widget` expand into the free space of its layout, and return it."""
    policy = widget.sizePolicy()
    if vertical:
        policy.setVerticalPolicy(QSizePolicy.Policy.Expanding)
        policy.setVerticalStretch(1)
    else:
        policy.setHorizontalPolicy(
            QSizePolicy.Policy.Ignored if isinstance(widget, ElidedLabel) else QSizePolicy.Policy.Expanding
        )
        policy.setHorizontalStretch(1)
    widget.setSizePolicy(policy)
    return widget
