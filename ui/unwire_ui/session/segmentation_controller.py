"""Learn a matte from painted frames in the background."""

from pathlib import Path

from unwire.client import Message
from unwire.errors import InputError
from unwire.shot import Wire
from unwire_ui.models.events import Event
from unwire_ui.models.messages import Progress, format_count
from unwire_ui.models.training_examples import TrainingExamples, find_training_examples, with_learned_matte
from unwire_ui.session.file_controller import FileController
from unwire_ui.session.worker_connection import Request
from unwire_ui.session.workspace import Workspace

_JOB = "learning"


class SegmentationController:
    def __init__(self, workspace: Workspace, file_controller: FileController) -> None:
        self._workspace = workspace
        self._file_controller = file_controller
        self._messages = workspace.messages
        self.examples_found: Event[[list[TrainingExamples]]] = Event()
        """Emitted when the user must select a set of examples and a use for the matte."""
        self._request: Request | None = None
        workspace.started.connect(self._reset)

    @property
    def can_start(self) -> bool:
        return self._workspace.ready and self._request is None and self._workspace.document.wire is not None

    def find_examples(self) -> None:
        """Emit `examples_found` for the selected wire, or warn if it has no examples."""
        wire = self._workspace.document.wire
        timeline = self._workspace.timeline
        if wire and (candidates := find_training_examples(wire, range(timeline.first, timeline.last + 1))):
            self.examples_found.emit(candidates)
        else:
            self._messages.show_warning(
                "There is nothing to learn from. Paint or outline the whole object on about four frames, "
                'with the brush set to "this frame", and select what you painted.'
            )

    def learn_matte(
        self, examples: TrainingExamples, holdout_targets: tuple[Wire, ...] = (), steps: int | None = None
    ) -> None:
        """Train on `examples`.

        The matte becomes the holdout of `holdout_targets` or, if that is empty, a rig to remove.
        """
        if self._request:
            return
        shot = self._workspace.document.shot

        def on_done(reply: Message) -> None:
            self._end_request(reply)
            if self._workspace.document.shot.plate == shot.plate:
                self._apply_matte(examples, Path(reply["matte"]), holdout_targets)
            else:
                self._messages.show_warning(
                    f"The plate has been changed, so the learned matte is not used: {reply['matte']}"
                )
            for note in reply["notes"]:
                self._messages.show_warning(note)

        def on_cancelled(reply: Message) -> None:
            self._end_request(reply)
            self._messages.show_message("Stopped learning the matte")

        fields = {
            "wires": [examples.to_wire()],
            "frames": examples.frames,
            "root": str(self._file_controller.directory / "learned"),
        }
        self._request = self._workspace.link.ask(
            "learn", shot, on_done, self._end_request, self._on_progress, on_cancelled, steps=steps, **fields
        )
        self._report_progress(f"Preparing {format_count(len(examples.frames), 'painted frame')}")

    def cancel(self) -> None:
        if self._request:
            self._request.cancel()
            self._report_progress("Stopping")

    def _apply_matte(self, examples: TrainingExamples, matte: Path, holdout_targets: tuple[Wire, ...]) -> None:
        try:
            shot, name = with_learned_matte(self._workspace.document.shot, examples, matte, holdout_targets)
        except InputError as error:
            self._messages.show_warning(str(error))
        else:
            self._workspace.document.apply_edit("Learn Matte", shot, name)
            self._messages.show_message(
                f"Learned a matte from {format_count(len(examples.frames), 'frame')}; M shows it"
            )

    def _on_progress(self, progress: Message) -> None:
        if self._request and not self._request.cancelled:
            matting_text = f"Matting: {progress['done']} of {progress['total']}"
            self._report_progress(
                "Learning the matte" if progress["stage"] == "learning" else matting_text,
                progress["done"],
                progress["total"],
            )

    def _report_progress(self, text: str, completed_count: int = 0, total: int = 0) -> None:
        self._messages.report(_JOB, Progress(text, completed_count, total, self.cancel))

    def _end_request(self, reply: Message) -> None:
        self._request = None
        self._messages.report(_JOB, None)
        if "error" in reply:
            self._workspace.link.show_failure(reply)

    def _reset(self) -> None:
        if self._request:
            self._request.cancel_silently()
            self._end_request({})
