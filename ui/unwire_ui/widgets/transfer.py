"""Drag-and-drop and clipboard import."""

from pathlib import Path

from PySide6.QtCore import QMimeData
from PySide6.QtGui import QGuiApplication

from unwire_ui.session.importer import ROTO_SUFFIXES, RotoSource
from unwire_ui.session.session import Session


def can_import(data: QMimeData) -> bool:
    return any(url.isLocalFile() for url in data.urls()) if data.hasUrls() else bool(data.text().strip())


def import_mime_data(session: Session, data: QMimeData) -> None:
    """Import files, a path, or roto copied from Nuke. Of several dropped frames, only the first is used."""
    paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
    text = data.text().strip()
    if not paths and "\n" not in text and Path(text).is_absolute():
        paths = [Path(text)]
    if paths:
        for path in [path for path in paths if path.suffix.lower() in ROTO_SUFFIXES] or paths[:1]:
            session.importer.import_file(path)
    else:
        session.importer.import_roto(RotoSource(None, text))


def paste_clipboard(session: Session) -> None:
    if (data := QGuiApplication.clipboard().mimeData()) and can_import(data):
        import_mime_data(session, data)
    else:
        session.messages.show_message("Nothing to paste: copy a Roto node in Nuke, or a file")
