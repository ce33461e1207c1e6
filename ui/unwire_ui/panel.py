"""The panel, as one widget that a host can dock."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEvent, QSize, Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QHideEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QLayout, QSplitter, QTabWidget, QWidget

from unwire.client import Engine
from unwire_ui.models.events import connect_all
from unwire_ui.session.session import Session
from unwire_ui.session.submitter import Submitter
from unwire_ui.tools.manager import ToolManager
from unwire_ui.widgets import dialogs, menus, transfer
from unwire_ui.widgets.bars import InfoBar, ViewBar
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.pages.attention import AttentionPage
from unwire_ui.widgets.pages.farm import FarmPage, create_submit_command
from unwire_ui.widgets.pages.notes import NotesPage
from unwire_ui.widgets.pages.qc import QCPage
from unwire_ui.widgets.pages.render import RenderPage
from unwire_ui.widgets.pages.shot import ShotPage
from unwire_ui.widgets.pages.wires import WiresPage
from unwire_ui.widgets.reference_strip import ReferenceStrip
from unwire_ui.widgets.status import Banner, StatusBar
from unwire_ui.widgets.style import STYLE_SHEET, create_box, set_expanding
from unwire_ui.widgets.timeline import Ruler
from unwire_ui.widgets.tool_bars import ToolOptions, create_tool_strip
from unwire_ui.widgets.transport import Transport
from unwire_ui.widgets.viewer import Viewer

_NARROW_WIDTH = 1160  # below this width, the pages are under the viewer
_PAGES_SIZE = QSize(370, 272)


class Panel(QWidget):
    """A host constructs it without arguments, and controls it through `open` and `session`.

    Extension points: `pages.addTab`, `commands.add`, `viewer.overlays` and `session.timeline.set_flags`.
    """

    def __init__(self, parent: QWidget | None = None, engine: Engine | None = None, source: Path | None = None) -> None:
        super().__init__(parent)
        self.session = session = Session(self, engine or Engine())
        self.tool_manager = ToolManager(session)
        self.submitter = Submitter(session)
        self.viewer = Viewer(session, self.tool_manager)
        self.commands = Commands(self, self._run_command)
        self._narrow: bool | None = None
        self._build_layout()
        self.setStyleSheet(STYLE_SHEET)
        self.setAcceptDrops(True)
        self.setFocusProxy(self.viewer)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        messages = session.messages
        messages.question_posted.connect(partial(dialogs.show_question, self))
        messages.file_requested.connect(partial(dialogs.choose_file, self))
        session.importer.shapes_listed.connect(
            lambda *arguments: dialogs.ImportDialog(self, session, *arguments).open()
        )
        session.started.connect(self.banner.clear_warnings)
        models = (
            session.document,
            session.timeline,
            session.view_settings,
            session.attention_settings,
            session.tool_settings,
        )
        changes = (
            session.plate_changed,
            messages.progress_changed,
            self.tool_manager.select.changed,
            session.review.changed,
            session.wire_finder.proposals.changed,
        )
        connect_all(self._refresh_commands, *changes, *(model.changed for model in models))
        # A host may delete its panes or quit without closing them first.
        self.destroyed.connect(session.close)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(session.close)
        if source:
            self.open(source)
        else:
            session.file_controller.offer_recovery()

    def open(self, source: Path) -> None:
        """Open a shot file or plate asynchronously. Prompt first if there are unsaved changes."""
        self.session.file_controller.open(source)

    def sizeHint(self) -> QSize:
        return QSize(1400, 860)

    def minimumSizeHint(self) -> QSize:
        return QSize(400, 480)

    def event(self, event: QEvent) -> bool:
        if (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and self.commands.find_by_key(event)
        ):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if command := self.commands.find_by_key(event):
            self.commands.run(command)
        else:
            event.ignore()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(transfer.can_import(event.mimeData()))

    def dropEvent(self, event: QDropEvent) -> None:
        # Always copy: after a move action, a file manager would delete the original.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        transfer.import_mime_data(self.session, event.mimeData())

    def hideEvent(self, event: QHideEvent) -> None:
        self.session.timeline.set_direction(0)
        self.session.file_controller.update_autosave()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._narrow != (narrow := self.width() < _NARROW_WIDTH):
            self._narrow = narrow
            self._view_bar.set_narrow(narrow)
            self._transport.set_narrow(narrow)
            self._splitter.setOrientation(Qt.Orientation.Vertical if narrow else Qt.Orientation.Horizontal)
            total_size, pages_size = (
                (self.height(), _PAGES_SIZE.height()) if narrow else (self.width(), _PAGES_SIZE.width())
            )
            pages_size = min(pages_size, total_size // 3)
            self._splitter.setSizes([total_size - pages_size, pages_size])

    def _build_layout(self) -> None:
        session, commands = self.session, self.commands
        menu_tables = menus.build_menus(session, self.tool_manager)
        menu_tables["File"].append([create_submit_command(self.submitter)])
        commands.add(command for menu in menu_tables.values() for group in menu for command in group)
        commands.add(menus.build_key_commands(session, self.tool_manager))
        self._view_bar = ViewBar(session, commands, [commands.create_menu(*menu) for menu in menu_tables.items()])
        self.banner = Banner(self.viewer, session.messages)
        self.status = StatusBar(session.messages)
        self.reference_strip = ReferenceStrip(session)
        self.info = InfoBar(session)
        self.ruler = Ruler(session)
        self._transport = Transport(session, commands)
        self.pages = QTabWidget()
        self.pages.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        # In a short pane, the pages shrink to the height of their tab bar.
        self.pages.setMinimumHeight(self.fontMetrics().height() + 14)
        self.pages.addTab(WiresPage(session, commands), "Wires")
        self.pages.addTab(notes_page := NotesPage(session, commands), "Notes")
        notes_page.region_added.connect(lambda: self.pages.setCurrentWidget(notes_page))
        session.wire_finder.found.connect(lambda: self.pages.setCurrentIndex(0))
        self.pages.addTab(ShotPage(session, commands), "Shot")
        self.pages.addTab(RenderPage(session, commands), "Render")
        self.pages.addTab(FarmPage(session, self.submitter, commands), "Farm")
        self.pages.addTab(QCPage(session, commands), "QC")
        self.pages.addTab(AttentionPage(session), "Attention")
        viewer_row = set_expanding(create_box(create_tool_strip(commands), self.viewer, spacing=0), vertical=True)
        options = ToolOptions(session, self.tool_manager, commands)
        rows = self._view_bar, options, viewer_row, self.info, self.reference_strip, self.ruler, self._transport
        self._splitter = QSplitter()
        self._splitter.setHandleWidth(3)
        self._splitter.addWidget(create_box(*rows, vertical=True, spacing=0))
        self._splitter.addWidget(self.pages)
        self._splitter.setStretchFactor(0, 1)
        self._splitter.setCollapsible(0, False)
        create_box(set_expanding(self._splitter, vertical=True), self.status, vertical=True, spacing=0, container=self)
        layout = self.layout()
        assert layout
        # The wide layout's minimum size would prevent the panel from shrinking below _NARROW_WIDTH.
        layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)

    def _run_command(self, command: Callable[[], object]) -> None:
        # Taking the focus commits pending text in a knob before the command runs.
        self.viewer.setFocus()
        command()
        self.viewer.update()

    def _refresh_commands(self) -> None:
        self.commands.refresh_actions()
        document = self.session.document
        for name, label in (("Undo", document.undo_label), ("Redo", document.redo_label)):
            action = self.commands.actions[name]
            action.setText(f"{name} {label or ''}".strip() + "\t" + action.text().partition("\t")[2])
