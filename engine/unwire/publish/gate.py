"""Preconditions for publishing."""

from pathlib import Path

from unwire.errors import UnwireError
from unwire.plates.sequence import describe_frames
from unwire.qc.delivery import Delivery
from unwire.qc.findings import FrameResult
from unwire.qc.report import Report
from unwire.qc.summary import describe_group, group_findings


class PublishRejectedError(UnwireError):
    """The inputs are valid, but the QC report is missing, out of date or failed."""

    exit_code = 1


def check_current(delivery: Delivery, report: Report, directory: Path) -> None:
    """Require that `report` covers the current contents of every frame. Acceptances do not override this."""
    results = {result.frame: result for result in report.frame_results}
    if unchecked := [frame for frame in delivery.frames if frame not in results]:
        cause = f"QC has not checked frames {describe_frames(unchecked)}; run `unwire qc` on all frames"
        raise PublishRejectedError(cause, directory)
    for frame in delivery.frames:
        check_frame(delivery, results[frame], delivery.compute_checksum(frame))
    if delivery.is_unchanged:
        cause = "nothing has been repaired: the result equals the plate on every frame"
        raise PublishRejectedError(cause, str(delivery.sequence))
    for frame in delivery.frames:
        _check_mark_findings(delivery, results[frame])


def _check_mark_findings(delivery: Delivery, result: FrameResult) -> None:
    """Recompute the findings that depend on other frames or on tracking confidence, which `input_digest` omits."""
    reported = {finding.check for finding in result.findings if finding.is_blocking}
    for finding in delivery.find_mark_findings(result.frame):
        if finding.is_blocking and finding.check not in reported:
            cause = f"the QC report lacks a blocking finding ({finding.reason}) Run `unwire qc` again"
            raise PublishRejectedError(cause, delivery.sequence.get_path(result.frame), result.frame)


def check_frame(delivery: Delivery, result: FrameResult, checksum: str | None) -> None:
    frame = result.frame
    path = delivery.sequence.get_path(result.frame)
    if checksum is None:
        raise PublishRejectedError("the frame is missing, and a version must contain every frame", path, frame)
    if checksum != result.sha256:
        raise PublishRejectedError("QC is older than this frame; run `unwire qc` again", path, frame)
    if any(finding.check == "damaged" for finding in result.findings):
        raise PublishRejectedError("the frame cannot be read, and a version must contain every frame", path, frame)
    if delivery.compute_input_digest(frame, checksum, delivery.get_freshness(frame)) != result.input_digest:
        cause = "QC is older than the shot: its plate, wires or settings have changed; run `unwire qc` again"
        raise PublishRejectedError(cause, path, frame)


def check_passed(report: Report, directory: Path) -> None:
    if findings := report.list_open_findings():
        groups = group_findings(report, findings)
        count = f"{len(groups)} blocking finding{'' if len(groups) == 1 else 's'}"
        worst = describe_group(groups[0])
        raise PublishRejectedError(f"QC has {count} ({worst}) Fix them, or pass --accept with a reason", directory)
