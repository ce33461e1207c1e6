"""Make the review movie with `unwire review`, and open it."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from unwire.client.tasks import DONE, FAILED, Status
from unwire.errors import ErrorCode
from unwire_ui.models.messages import CANCEL
from unwire_ui.session.command_runner import CommandRunner
from unwire_ui.session.file_controller import FileController
from unwire_ui.session.renderer import Renderer
from unwire_ui.session.workspace import Workspace


class ReviewMovie:
    def __init__(self, workspace: Workspace, file_controller: FileController, renderer: Renderer) -> None:
        self._workspace = workspace
        self._file_controller = file_controller
        self._renderer = renderer
        self._messages = workspace.messages
        self.runner = CommandRunner(workspace, "review movie")

    @property
    def can_start(self) -> bool:
        return self._renderer.can_start and not self.runner.is_running

    def make_movie(self) -> None:
        """Render the stale frames from the in point to the out point, save, and encode them in the viewer's view."""
        document = self._workspace.document
        frames = self._workspace.timeline.marked_range
        settings = self._workspace.view_settings.value
        options = [f"--frames={frames[0]}-{frames[-1]}", f"--display={settings.display}", f"--view={settings.view}"]

        def start_encoding() -> None:
            assert document.path
            self._start_command(["review", str(document.path.absolute()), *options])

        self._renderer.render(frames, lambda: self._file_controller.run_after_save(start_encoding))

    def _start_command(self, arguments: list[str]) -> None:
        def on_end(status: Status) -> None:
            if status.error_code == ErrorCode.OUTPUT_EXISTS:
                self._messages.post_question(
                    f"{status.reply['summary']}.\n\nReplace it? This cannot be undone.",
                    {"Replace": lambda: self._start_command([*arguments, "--overwrite"]), CANCEL: None},
                )
            elif status.state == FAILED:
                self._messages.show_warning(status.error)
            elif status.state == DONE:
                self._open_movie(Path(status.reply["path"]))

        self.runner.run_command("Making the review movie", arguments, on_end)

    def _open_movie(self, path: Path) -> None:
        if QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
            self._messages.show_message(f"Wrote {path}")
        else:
            self._messages.show_warning(f"Wrote {path}, but no player would open it.")
