"""Parts of a matte under which the result equals the plate, although a render would have replaced them."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from unwire.imaging.masks import merge_masks, subtract_mask
from unwire.imaging.window import Patch, Window
from unwire.qc.findings import Finding, get_box_centre
from unwire.render.frame_masks import FrameMasks

_MIN_AREA = 100
_MIN_REPLACED_FRACTION = 0.15
_MAX_FINDINGS = 3
_MIN_PROBABILITY = 128  # of 255


def select_certain_hole(masks: FrameMasks, probability: Patch) -> Patch | None:
    """Return what a render must change. It may leave a refined hole in which neither network finds a clear wire."""
    refined, evidence = masks.readable, merge_masks([probability, masks.opacity]) or probability
    doubtful = refined and replace(
        refined, pixels=refined.pixels & (evidence.extract_window(refined.window) < _MIN_PROBABILITY)
    )
    return subtract_mask(masks.build_replaced_mask(), doubtful)


def check_skipped_marks(
    marked: Patch, changed: Patch | None, wires: list[Finding], compute_hole: Callable[[], Patch | None]
) -> list[Finding]:
    """Report the unchanged components of `marked` that none of the leftover `wires` explains.

    A matte with no wire under it may rightly change nothing. `compute_hole`, which is slow, returns what a render
    would replace.
    """
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(marked.pixels).view(np.uint8))

    def count_pixels(mask: Patch | None) -> list[int]:
        selected = labels[mask.extract_window(marked.window)].astype(np.intp) if mask else np.zeros(0, np.intp)
        return np.bincount(selected, minlength=count).tolist()

    areas = statistics[:, cv2.CC_STAT_AREA].tolist()
    changed_counts = count_pixels(changed)
    boxes = {
        label: Window(*statistics[label, :4].tolist()).translate_by(marked.x, marked.y)
        for label in sorted(range(1, count), key=lambda label: -areas[label])
        if not changed_counts[label] and areas[label] >= min(_MIN_AREA, max(areas[1:]))
    }
    boxes = {label: box for label, box in boxes.items() if all(box.intersect_with(x.box).is_empty for x in wires)}
    replaced_counts = count_pixels(compute_hole()) if boxes else []
    reason = "Nothing under this part of the matte has been repaired."
    return [
        Finding("wire", "block", reason, box, focus=get_box_centre(box), cause="unrepaired")
        for label, box in boxes.items()
        if replaced_counts[label] >= _MIN_REPLACED_FRACTION * areas[label]
    ][:_MAX_FINDINGS]
