"""The button actions of UnwireAttention and UnwireQC, which overlay the engine's maps on the image."""

from __future__ import annotations

import webbrowser
from pathlib import Path

import nuke

from unwire.client import Message
from unwire.errors import InputError
from unwire.shot import runs
from unwire_nuke import actions, host, reads, records, staleness
from unwire_nuke.syncing import SyncResult
from unwire_nuke.task_runner import TaskRunner, button_action

DELIVERY = 1
"""The index of UnwireQC's delivery input."""
_MAX_LISTED_FINDINGS = 25


@button_action("Render Attention")
def attention(runner: TaskRunner) -> None:
    """Render the upstream Unwire node with attention maps, and overlay them. The repair is unaffected."""
    synced = actions.sync_and_require_wires(runner)
    pattern = synced.file.parent / "attention" / "attention.####.exr"
    runner.run_command("Rendering", "render", synced.file, "--attention", pattern)
    actions.record_rendered_frames(runner, synced.file, list(synced.frames))
    runner.call_host(_set_overlay, runner.node, synced, pattern, runner.call_host(staleness.hash_inputs, runner.node))
    runner.call_host(_store_layer_count, runner.node)


@button_action("Run QC")
def check(runner: TaskRunner) -> None:
    """Run QC on the upstream Unwire node or the delivery input, and show the heat map and findings."""
    synced = actions.sync_and_require_wires(runner)
    inputs_hash, delivery = runner.call_host(
        lambda: (staleness.hash_inputs(runner.node), _get_delivery_pattern(runner.node, synced))
    )
    report = runner.call_service("Checking", "check", synced.shot, file=str(synced.file), result=delivery)
    runner.call_host(_set_overlay, runner.node, synced, Path(report["folder"], "heat", "heat.####.exr"), inputs_hash)
    runner.call_host(_store_findings, runner.node, report, synced.offset)


def go_to_finding(node: nuke.Group, direction: int) -> None:
    """Go to the next (`direction` 1) or previous (-1) frame with an open finding, wrapping around."""
    frames = sorted(map(int, node["flagged"].value().split()))[::direction]
    current_frame = nuke.frame()
    if frames:
        nuke.frame(next((frame for frame in frames if (frame - current_frame) * direction > 0), frames[0]))


def open_report(node: nuke.Group) -> None:
    report_path = host.get_path(node["report"])
    if report_path and report_path.suffix == ".html" and report_path.is_file():
        webbrowser.open(report_path.as_uri())
    else:
        nuke.message("There is no report yet. Press Run QC.")


def _get_delivery_pattern(node: nuke.Group, synced: SyncResult) -> str | None:
    if node.input(DELIVERY) is None:
        return None
    with host.disable_proxy_mode():
        read = reads.find_supported_read(node.input(DELIVERY))
        frames = range(synced.frames[0] + synced.offset, synced.frames[-1] + synced.offset + 1)
        # QC reports missing frames, so any one existing frame is enough to identify the sequence.
        candidates = (
            (reads.get_disk_sequence(read, range(frame, frame + 1)) for frame in frames) if read is not None else ()
        )
        sequence = next((sequence for sequence in candidates if sequence and sequence.offset == synced.offset), None)
    if not sequence:
        raise InputError("the delivery input must be a Read of files with the plate's frame numbers")
    return str(sequence.pattern)


def _set_overlay(node: nuke.Group, synced: SyncResult, pattern: Path, inputs_hash: str) -> None:
    records.configure_read(node, "overlay", pattern, synced.frames[0], synced.frames[-1])
    records.start_record(node, inputs_hash, synced.offset)
    records.mark_frames_valid(node, "overlay", synced.frames, exclusive=True)


def _store_layer_count(node: nuke.Group) -> None:
    """Store the number of attention layers, so that the gizmo can report a selected layer as missing."""
    channels = staleness.get_read_node(node, "overlay").channels()
    layer_count = sum(name.startswith("raa") and name.endswith(".score") for name in channels)
    staleness.set_knobs(node, {"raa_layers": layer_count})


def _store_findings(node: nuke.Group, report: Message, offset: int) -> None:
    lines = [report["tally"]]
    for finding in report["findings"][:_MAX_LISTED_FINDINGS]:
        frames = ", ".join(map(str, runs(frame + offset for frame, _, _ in finding["sites"])))
        lines.append(f"{frames}, {finding['state']}: {finding['reason']}")
    unlisted_count = len(report["findings"][_MAX_LISTED_FINDINGS:]) + report["unlisted"]
    if unlisted_count:
        lines.append(f"and {unlisted_count} more in the report")
    flagged_frames = sorted({frame + offset for frame, _, _ in report["flags"]})
    blocked = staleness.build_frame_expression(frame + offset for frame, blocks, _ in report["flags"] if blocks)
    values = {"findings": host.escape_markup("\n".join(lines)), "flagged": " ".join(map(str, flagged_frames))}
    staleness.set_knobs(node, values, {"warned": staleness.build_frame_expression(flagged_frames), "blocked": blocked})
    host.set_path(node["report"], Path(report["page"]))
