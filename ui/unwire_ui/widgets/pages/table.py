"""The lists on the pages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem

from unwire_ui.widgets.style import DIM_COLOUR, format_tooltip

_MIN_ROWS, _MAX_ROWS = 3, 8


class Table(QTreeWidget):
    """A flat list with columns. It handles only F2, to rename, and passes other keys to the panel.

    It shows up to _MAX_ROWS rows in a short page. If `expanding`, it also takes the page's free height.
    """

    def __init__(self, name: str, columns: int, expanding: bool = False) -> None:
        super().__init__()
        self._height = 0
        self.setObjectName(name)
        self.setAccessibleName(name)
        self.setColumnCount(columns)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setSizePolicy(
            QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding if expanding else QSizePolicy.Policy.Fixed
        )
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def set_rows(self, rows: Sequence[Sequence[str]]) -> list[QTreeWidgetItem]:
        """Set the rows, reusing items: an item being clicked or edited must survive the refresh that it triggers."""
        with QSignalBlocker(self):
            while self.topLevelItemCount() > len(rows):
                self.takeTopLevelItem(len(rows))
            items = [self.topLevelItem(row) or QTreeWidgetItem(self) for row in range(len(rows))]
            for item, texts in zip(items, rows, strict=True):
                for column, text in enumerate(texts):
                    item.setText(column, text)
        row_height = max(self.sizeHintForRow(0), self.fontMetrics().height() + 4)
        self._height = min(max(len(rows), _MIN_ROWS), _MAX_ROWS) * row_height + 6
        self.setMinimumHeight(self._height)
        self.updateGeometry()
        return items

    def sizeHint(self) -> QSize:
        return QSize(0, self._height)

    def select_row(self, row: int | None) -> None:
        """Select `row`, or nothing, without emitting a signal."""
        with QSignalBlocker(self):
            self.clearSelection()
            if row is not None and (item := self.topLevelItem(row)):
                self.setCurrentItem(item)
                item.setSelected(True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_F2 and (item := self.currentItem()):
            self.editItem(item, 0)
        else:
            event.ignore()


class NamedRow(NamedTuple):
    name: str
    enabled: bool
    summary: str
    tooltip: str


class NamedTable(Table):
    """A list of items that the user can select, rename and disable. Each callback receives the item's name first."""

    def __init__(
        self,
        name: str,
        select: Callable[[str], object],
        rename: Callable[[str, str], object],
        set_enabled: Callable[[str, bool], object],
    ) -> None:
        super().__init__(name, 2, expanding=True)
        self._rename = rename
        self._set_enabled = set_enabled
        self._rows: Sequence[NamedRow] = ()
        self._selected_name: str | None = None
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setEditTriggers(Table.EditTrigger.NoEditTriggers)
        self.itemDoubleClicked.connect(lambda item: self.editItem(item, 0))
        self.itemChanged.connect(self._on_item_edited)
        self.itemSelectionChanged.connect(lambda: [select(self._get_row(item).name) for item in self.selectedItems()])
        # Pressing the selected row selects its own curve again, in place of its holdout.
        self.itemPressed.connect(lambda item: select(self._get_row(item).name))

    def show_rows(self, rows: Sequence[NamedRow], selected_name: str | None) -> None:
        self._rows, self._selected_name = rows, selected_name
        items = self.set_rows([(row.name, f"{row.summary} ") for row in rows])
        with QSignalBlocker(self):
            for item, row in zip(items, rows, strict=True):
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
                item.setCheckState(0, Qt.CheckState.Checked if row.enabled else Qt.CheckState.Unchecked)
                item.setForeground(1, DIM_COLOUR)
                item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                item.setToolTip(0, format_tooltip(row.tooltip))
                item.setToolTip(1, format_tooltip(row.summary))
        self.select_row(next((index for index, row in enumerate(rows) if row.name == selected_name), None))

    def _get_row(self, item: QTreeWidgetItem) -> NamedRow:
        return self._rows[self.indexOfTopLevelItem(item)]

    def _on_item_edited(self, item: QTreeWidgetItem) -> None:
        row = self._get_row(item)
        name = item.text(0).strip()
        enabled = item.checkState(0) == Qt.CheckState.Checked
        if enabled != row.enabled:
            self._set_enabled(row.name, enabled)
        elif name and name != row.name:
            self._rename(row.name, name)
        # If the edit was rejected, restore the item.
        self.show_rows(self._rows, self._selected_name)
