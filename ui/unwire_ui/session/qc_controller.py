"""Run QC, navigate and accept its findings, and publish."""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices

from unwire.client import Message
from unwire.shot import Shot
from unwire_ui.models.findings import Finding
from unwire_ui.models.messages import CANCEL, Progress
from unwire_ui.models.timeline import Flag
from unwire_ui.session.file_controller import FileController
from unwire_ui.session.renderer import Renderer
from unwire_ui.session.worker_connection import LatestRequest, ReplyCallback, Request, WorkerConnection
from unwire_ui.session.workspace import Workspace

_JOB = "qc"


class QCController(QObject):
    """Shares its report with `unwire qc` for the same shot file, so either can continue the other's review."""

    def __init__(self, workspace: Workspace, file_controller: FileController, renderer: Renderer) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._file_controller = file_controller
        self._renderer = renderer
        self._review = workspace.review
        self._messages = workspace.messages
        self.link = WorkerConnection(self, workspace.engine, workspace.messages, background=True)
        self._report_request = LatestRequest(workspace.link)
        self._fix_request = LatestRequest(workspace.link)
        self._request: Request | None = None
        self._file: Path | None = None
        self._checked_shot: Shot | None = None
        self._rank = -1
        workspace.started.connect(self._reset)
        workspace.plate_changed.connect(self._load_report)

    @property
    def can_start(self) -> bool:
        return self._workspace.ready and self._request is None and bool(self._workspace.document.shot.wires)

    @property
    def outdated(self) -> bool:
        """Whether the shot has been edited since the report was created or loaded."""
        return bool(self._review.directory) and self._workspace.document.shot != self._checked_shot

    def get_default_publish_root(self) -> Path:
        path = self._workspace.document.path
        return self._file_controller.directory / "publish" / (path.stem if path else "")

    def run_qc(self) -> None:
        def start_qc() -> None:
            result = self._review.result
            shot = self._workspace.document.shot
            self._start_request("check", "Checking", partial(on_checked, shot), result=result and str(result))

        def on_checked(shot: Shot, report: Message) -> None:
            self._checked_shot = shot
            self._apply_report(report)
            self._messages.show_message(f"QC: {self._review.summary}")

        self._file_controller.run_after_save(start_qc)

    def publish_shot(self) -> None:
        def confirm_publish() -> None:
            root = self._review.root or self.get_default_publish_root()
            self._messages.post_question(
                f"Publish the frames that QC checked as the next version in {root}?\n\nA version never changes.",
                {
                    "Publish": lambda: self._start_request("publish", "Publishing", on_published, root=str(root)),
                    CANCEL: None,
                },
            )

        def on_published(reply: Message) -> None:
            self._messages.show_message(f"Published {reply['version']}")

        self._file_controller.run_after_save(confirm_publish)

    def accept_finding(self, alike: bool = False) -> None:
        if self._review.reason.strip():
            self._set_acceptance(self._review.reason, alike)
        else:
            self._messages.show_warning("Give a reason on the QC tab first. It goes into the report and the manifest.")

    def withdraw_acceptance(self) -> None:
        self._set_acceptance(None, False)

    @property
    def can_fix(self) -> bool:
        finding = self._review.selected_finding
        is_fixable = finding is not None and finding.fix is not None
        return is_fixable and self.can_start and self._renderer.can_start

    def fix_finding(self) -> None:
        """Add or extend the wire that the selected finding reports, render the stale frames, and run QC again."""
        workspace = self._workspace
        shot = workspace.document.shot

        def on_done(reply: Message) -> None:
            if workspace.document.shot is not shot:
                self._messages.show_warning("The shot was edited before the fix was ready. Apply it again.")
                return
            fixed_shot = reduce(Shot.with_wire, reply["wires"], shot)
            workspace.document.apply_edit("Fix Finding", fixed_shot, next((wire.name for wire in reply["wires"]), None))
            frames = range(workspace.timeline.first, workspace.timeline.last + 1)
            # Frames that were finished in the compositor do not include the new render.
            self._renderer.render(frames, self.run_qc if self._review.result is None else lambda: None)

        if finding := self._review.selected_finding:
            self._fix_request.send_request("fix finding", shot, on_done, file=str(self._file), finding=finding.id)

    def open_report(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(self._review.page_path)):
            self._messages.show_warning(f"No browser would open {self._review.page_path}")

    def show_finding(self, finding: Finding) -> None:
        self._review.select_finding(finding)
        self._show_frame(finding.frame, finding.focus)

    def step_worst_frame(self, direction: int) -> None:
        """Move by `direction` through the frames, ranked from worst to best."""
        review = self._review
        self._rank = min(max(self._rank + direction, 0), len(review.worst_frames) - 1)
        frame, focus = review.worst_frames[self._rank]
        open_findings = (finding for finding in review.findings if not finding.accepted)
        finding = next((finding for finding in open_findings if finding.list_sites(frame)), None)
        review.select_finding(finding)
        self._show_frame(frame, finding.list_sites(frame)[0].focus if finding else focus)
        self._messages.show_message(
            f"Frame {frame}: number {self._rank + 1} of {len(review.worst_frames)}, from the worst"
        )

    def _show_frame(self, frame: int, focus: Sequence[int] | None) -> None:
        self._workspace.show_position(frame, complex(*focus) if focus else None)

    def _start_request(self, service: str, label: str, on_done: ReplyCallback, **fields: Any) -> None:
        completed_count = total_count = 0

        def on_progress(progress: Message) -> None:
            nonlocal completed_count, total_count
            if "note" in progress:
                self._messages.show_warning(progress["note"])
            completed_count += "frame" in progress
            total_count = len(progress["todo"]) if "todo" in progress else total_count
            text = f"{label}: {completed_count} of {total_count}" if total_count else label
            self._messages.report(_JOB, Progress(text, completed_count, total_count, request.cancel))

        def on_end(reply: Message) -> None:
            self._end_request()
            if reply["end"] == "done":
                self._file = path
                on_done(reply)
            elif reply["end"] == "failed":
                self.link.show_failure(reply)
            else:
                self._messages.show_message(f"{label} stopped")

        if self.can_start:
            shot, path = self._workspace.document.shot, self._workspace.document.path
            request = self._request = self.link.ask(
                service, shot, on_end, on_end, on_progress, on_end, file=str(path), **fields
            )
            # Never retry a publish: the crashed worker may already have created the version.
            request.attempt_count += service == "publish"
            on_progress({})

    def _end_request(self) -> None:
        self._request = None
        self.link.close()
        self._messages.report(_JOB, None)

    def _set_acceptance(self, reason: str | None, alike: bool) -> None:
        if selected := self._review.selected_finding:
            fields: Message = {"file": str(self._file), "finding": selected.id, "reason": reason, "alike": alike}
            fields["all_frames"] = True
            self._workspace.link.ask(
                "accept", self._workspace.document.shot, partial(self._apply_report_if_current, self._file), **fields
            )

    def _apply_report_if_current(self, file: Path | None, report: Message) -> None:
        if file == self._file:
            self._apply_report(report)

    def _apply_report(self, report: Message) -> None:
        self._rank = -1
        self._review.load_report(report)
        self._workspace.timeline.set_flags(_JOB, (Flag(*flag) for flag in report.get("flags", ())))

    def _load_report(self) -> None:
        def on_loaded(report: Message) -> None:
            self._file = path
            self._checked_shot = shot
            if report.get("result") and Path(report["result"]) != shot.output:
                self._review.set(result=Path(report["result"]))
            self._apply_report(report)

        shot, path = self._workspace.document.shot, self._workspace.document.path
        if self._workspace.ready and path:
            self._report_request.send_request("findings", shot, on_loaded, file=str(path))

    def _reset(self) -> None:
        self._report_request.cancel_silently()
        self._fix_request.cancel_silently()
        self._file = None
        self._review.reset()
        if self._request:
            # Ignore the result, which belongs to the previous shot. Do not cancel: a publish must complete.
            self._request.done = lambda _: self._end_request()
