"""The worker's services, by protocol name."""

from collections.abc import Callable
from typing import NamedTuple

from unwire.client.protocol import Message
from unwire.worker.handlers import attention, colour, edit, image, qc, render, segment, tracking


class Service(NamedTuple):
    """`handler` takes a RequestContext and the request's fields, and returns the reply, or None if cancelled."""

    handler: Callable[..., Message | None]
    queue: str


SERVICES = {
    "describe": Service(edit.describe_plate, "plate"),
    "examine": Service(edit.validate_image, "plate"),
    "picture": Service(image.render_image, "plate"),
    "probe": Service(image.probe_pixel, "plate"),
    "repaired picture": Service(image.render_image, "repair"),
    "repaired probe": Service(image.probe_pixel, "repair"),
    "attention": Service(attention.get_attention, "repair"),
    "spots": Service(attention.list_spots, "repair"),
    "spot sources": Service(attention.get_spot_sources, "repair"),
    "translate colourspace": Service(colour.translate_colourspace, "edit"),
    "survey roto": Service(edit.list_roto_shapes, "edit"),
    "import roto": Service(edit.import_roto, "edit"),
    "snap": Service(tracking.snap_wire, "edit"),
    "track": Service(tracking.track_wire, "track"),
    "track shape": Service(tracking.track_shape, "track"),
    "pick": Service(tracking.pick_wire, "track"),
    "detect": Service(tracking.detect_centrelines, "detect"),
    "find": Service(tracking.find_wires, "find"),
    "learn": Service(segment.learn_matte, "learn"),
    "survey": Service(render.get_frame_states, "survey"),
    "paint use": Service(render.measure_paint_use, "paint"),
    "render": Service(render.render_frames, "render"),
    "check": Service(qc.run_qc, "render"),
    "publish": Service(qc.publish_shot, "render"),
    "findings": Service(qc.load_findings, "findings"),
    "fix finding": Service(qc.fix_finding, "findings"),
    "accept": Service(qc.accept_finding, "findings"),
}
