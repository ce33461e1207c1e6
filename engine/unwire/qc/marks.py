"""Checks on the marks themselves: frames whose wire is unmarked, or tracked with low confidence."""

import contextlib

from unwire.errors import InputError
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.qc.findings import Finding, Severity
from unwire.render.cache import FrameCache
from unwire.render.frame_source import FrameSource
from unwire.render.unmarked import FrameMarks, WireState

_GROUP = 0  # Every group's masked frame excludes all wires, so one group is enough.
_SEVERITIES: dict[WireState, Severity] = {WireState.VISIBLE: "block", WireState.POSSIBLE: "warn"}


class MarkChecker:
    """Decodes each matte once, and the plate only where marks are lost. Frames are to be checked in order."""

    def __init__(self, source: FrameSource) -> None:
        self._source = source
        self._summaries = FrameCache[FrameMarks | None]()

    def find_findings(self, frame: int) -> list[Finding]:
        self._source.move_to(frame)
        self._summaries.move_to(frame, MAX_FRAME_OFFSET + 1)
        geometry = self._source.plate.read_geometry(frame)
        findings = []
        for name, confidence, box in self._source.wires.find_uncertain_wires(frame, geometry):
            reason = f"The wire is tracked with confidence {confidence:g}, so the repair may be in the wrong position."
            findings.append(Finding("track", "warn" if confidence else "block", reason, box, wire=name))
        if (state := self._scan_frame(frame)) in _SEVERITIES:
            reason = f"{state.description.capitalize()}."
            findings.append(Finding("unmarked", _SEVERITIES[state], reason, geometry.display))
        return findings

    def _scan_frame(self, frame: int) -> WireState:
        if self._read_summary(frame) is None:
            return WireState.TRUSTED
        scanner = self._source.create_scanner(_GROUP, self._get_summary)
        return max(scanner.get_state(self._find_origin(frame, step), frame) for step in (-1, 1))

    def _find_origin(self, frame: int, step: int) -> int:
        origin = frame
        while abs(origin - frame) < MAX_FRAME_OFFSET and self._read_summary(origin + step):
            origin += step
        return origin

    def _get_summary(self, frame: int) -> FrameMarks:
        summary = self._read_summary(frame)
        assert summary
        return summary

    def _read_summary(self, frame: int) -> FrameMarks | None:
        """Return None for an unreadable frame, which is reported only if it is among those checked."""

        def read() -> FrameMarks | None:
            source = self._source
            with contextlib.suppress(InputError):
                if source.wires.engines and source.is_usable_reference(frame, _GROUP):
                    return source.wires.summarise_marks(frame, source.plate.read_geometry(frame))
            return None

        return self._summaries.get(frame, read)
