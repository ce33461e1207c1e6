"""Dialogs. None runs a nested event loop, so background work continues while they are open."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QDoubleValidator, QIntValidator
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QMessageBox,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from unwire.client import Message
from unwire_ui.models.messages import CANCEL, Answers, FileRequest
from unwire_ui.session.importer import RotoSource
from unwire_ui.session.session import Session
from unwire_ui.widgets.style import create_label, format_tooltip

_NON_DESTRUCTIVE_ANSWERS = ("Save", "Save As", "Recover")


def show_question(parent: QWidget, text: str, answers: Answers) -> None:
    question = QMessageBox(parent)
    question.setWindowTitle("Unwire")
    question.setTextFormat(Qt.TextFormat.PlainText)
    question.setText(text)
    buttons = [question.addButton(name, QMessageBox.ButtonRole.ActionRole) for name in answers]
    question.setEscapeButton(buttons[-1])
    question.setDefaultButton(buttons[0 if next(iter(answers)) in _NON_DESTRUCTIVE_ANSWERS else -1])
    actions = dict(zip(buttons, answers.values(), strict=True))

    def on_answered() -> None:
        question.deleteLater()
        if action := actions.get(question.clickedButton()):  # type: ignore[call-overload]
            action()

    question.finished.connect(on_answered)
    question.open()


def choose_file(parent: QWidget, request: FileRequest) -> None:
    dialog = QFileDialog(parent, request.title, str(request.initial_path), request.name_filter)
    if request.saving:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        # The file controller confirms later, after it has appended the suffix.
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    else:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.fileSelected.connect(lambda name: request.callback(Path(name)))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


class ImportDialog(QDialog):
    """Selects the shapes to import, and the offset and width that the roto file does not specify."""

    def __init__(
        self, parent: QWidget, session: Session, roto: RotoSource, listing: Message, error_message: str
    ) -> None:
        super().__init__(parent)
        self._session = session
        self._roto = roto
        self.setWindowTitle(f"Import {Path(roto.path).name}" if roto.path else "Import pasted roto")
        self.shapes = QTreeWidget()
        self.shapes.setHeaderLabels(["Shape", "Kind", ""])
        self.shapes.setRootIsDecorated(False)
        self.shapes.setColumnWidth(0, 220)
        for row, (name, kind, state) in enumerate(listing["shapes"]):
            item = QTreeWidgetItem(self.shapes, [name, kind, state])
            item.setCheckState(0, Qt.CheckState.Unchecked if row in listing["rejected"] else Qt.CheckState.Checked)
            item.setToolTip(2, format_tooltip(state))
        self._items = [self.shapes.topLevelItem(row) for row in range(len(listing["shapes"]))]
        self.offset = QLineEdit()
        self.spline_width = QLineEdit()
        self.offset.setPlaceholderText("added to the file's frame numbers")
        self.offset.setValidator(QIntValidator(self))
        self.spline_width.setPlaceholderText("of open splines; Silhouette and Shake need it")
        self.spline_width.setValidator(QDoubleValidator(0.01, 1000, 3, self))
        self.holdout = QCheckBox("As the selected wire's holdout")
        self.update_existing = QCheckBox("Update wires of the same name")
        self.holdout.setEnabled(session.document.wire is not None)
        self.holdout.toggled.connect(self.update_existing.setDisabled)
        buttons = QDialogButtonBox()
        buttons.addButton(CANCEL, QDialogButtonBox.ButtonRole.RejectRole)
        buttons.addButton("Import", QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        if error_message:
            form.addRow(create_label(error_message, wrap=True))
        form.addRow(self.shapes)
        for name, knob in (
            ("offset", self.offset),
            ("width", self.spline_width),
            ("", self.holdout),
            ("", self.update_existing),
        ):
            form.addRow(name, knob)
        form.addRow(buttons)
        self.resize(560, 400)
        self.accepted.connect(self._import_selected)
        self.finished.connect(self.deleteLater)

    def _import_selected(self) -> None:
        locale = self.locale()
        self._session.importer.import_roto(
            self._roto,
            holdout=self.holdout.isChecked(),
            update=self.update_existing.isChecked(),
            without=[item.text(0) for item in self._items if item and item.checkState(0) == Qt.CheckState.Unchecked],
            offset=locale.toInt(self.offset.text())[0] if self.offset.hasAcceptableInput() else None,
            width=locale.toDouble(self.spline_width.text())[0] if self.spline_width.hasAcceptableInput() else None,
        )
