"""Run an `unwire` command in the background, with its progress in the status bar."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, QTimer

from unwire.client.tasks import RUNNING, CommandTask, Status
from unwire.errors import MachineError
from unwire_ui.models.messages import Progress
from unwire_ui.session.workspace import Workspace

_POLL_MS = 100


class CommandRunner(QObject):
    """Runs one command at a time. `job` names it in the status bar."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._job = job
        self._task: CommandTask | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None

    def run_command(self, label: str, arguments: Sequence[str], on_end: Callable[[Status], object]) -> None:
        """Start the command. When it exits, show its notices and call `on_end`."""
        messages = self._workspace.messages

        def poll_task() -> None:
            status = task.status
            if status.state == RUNNING:
                messages.report(self._job, Progress(label, status.completed_count, status.total_count, task.cancel))
                return
            timer.stop()
            timer.deleteLater()
            self._task = None
            messages.report(self._job, None)
            for notice in status.notices:
                messages.show_warning(notice)
            on_end(status)

        try:
            task = self._task = CommandTask(self._workspace.engine, *arguments)
        except MachineError as error:
            messages.show_warning(str(error))
            return
        timer = QTimer(self)
        timer.timeout.connect(poll_task)
        timer.start(_POLL_MS)
        messages.report(self._job, Progress(label, 0, 0, task.cancel))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()
