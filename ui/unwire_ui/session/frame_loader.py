"""Request the images that the viewer needs, cancel obsolete requests, and prefetch during playback."""

import math
from functools import partial

from PySide6.QtCore import QObject, QRect

from unwire.client import Message
from unwire_ui.models.events import Event, connect_all
from unwire_ui.models.timeline import RENDERED
from unwire_ui.models.view_settings import DIFFERENCE, MATTE, PLATE, RESULT, WIPE, DisplaySettings
from unwire_ui.session.cache import ImageCache, ImageKey, ViewerImage, ViewportRegion
from unwire_ui.session.scheduling import create_debounce_timer
from unwire_ui.session.worker_connection import Request
from unwire_ui.session.workspace import Workspace

MATTE_OVERLAY, ERROR_OVERLAY, HEAT_OVERLAY = "matte overlay", "error overlay", "heat overlay"
REFINED_OVERLAY, OPACITY_OVERLAY, PAINT_OVERLAY = "refined overlay", "opacity overlay", "paint overlay"
_MATTE_TOOLS = "brush", "eraser", "restore"
_PREFETCH_FRAMES = 3
_REQUEST_GRID = 128  # requests are aligned to this grid, so that a small pan needs no new image
_SCRUB_DEBOUNCE_MS = 150  # a repair starts only after scrubbing has paused for this long


def needs_repair(kind: str) -> bool:
    """Return whether `kind` may run a network. Such requests use the repair queue, so they never block scrubbing."""
    return kind.startswith((RESULT, DIFFERENCE, ERROR_OVERLAY, REFINED_OVERLAY, OPACITY_OVERLAY, PAINT_OVERLAY))


class FrameLoader(QObject):
    """`state` is the document's state or, while the preview is paused, the last state that was repaired."""

    def __init__(self, workspace: Workspace, cache_mb: int) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.state = workspace.document.state
        self.cache = ImageCache(cache_mb)
        self.changed: Event[[]] = Event()
        self._pending: dict[ImageKey, Request] = {}
        self._errors: dict[ImageKey, str] = {}
        self._latest_images: dict[str, ViewerImage] = {}
        self._refresh_timer = create_debounce_timer(self, 0, self._update_requests)
        self._scrub_timer = create_debounce_timer(self, _SCRUB_DEBOUNCE_MS, self._update_requests)
        workspace.timeline.moved.connect(self._scrub_timer.start)
        workspace.plate_changed.connect(self._reset)
        models = workspace.document, workspace.timeline, workspace.camera, workspace.review
        settings = workspace.view_settings, workspace.tool_settings
        connect_all(self._on_change, workspace.timeline.moved, *(model.changed for model in (*models, *settings)))

    @property
    def scrubbing(self) -> bool:
        return self._scrub_timer.isActive()

    def get_visible_kinds(self) -> list[str]:
        """Return the image kinds in drawing order: one base image, or two for a wipe, then the overlays."""
        view_settings = self._workspace.view_settings.value
        has_wires = bool(self.state.shot.wires)
        plate, result = (kind + " grain" * view_settings.grain for kind in (PLATE, RESULT if has_wires else PLATE))
        modes = {PLATE: [plate], RESULT: [result], WIPE: [plate, result], DIFFERENCE: [DIFFERENCE], MATTE: [MATTE]}
        # In plate mode, strokes would be invisible without the matte overlay.
        painting = view_settings.mode == PLATE and self._workspace.tool_settings.value.tool in _MATTE_TOOLS
        overlays = {
            MATTE_OVERLAY: view_settings.matte_overlay or painting,
            REFINED_OVERLAY: view_settings.refined_overlay,
            OPACITY_OVERLAY: view_settings.opacity_overlay,
            PAINT_OVERLAY: view_settings.paint_overlay,
            ERROR_OVERLAY: view_settings.error_overlay,
        }
        overlays[HEAT_OVERLAY] = view_settings.heat and bool(self._workspace.review.directory)
        return modes[view_settings.mode] + [kind for kind, shown in overlays.items() if shown and has_wires]

    def get_image_key(self, kind: str, frame: int) -> ImageKey:
        display_settings = (
            DisplaySettings("", "")
            if kind.endswith("overlay")
            else self._workspace.view_settings.value.display_settings
        )
        if kind == HEAT_OVERLAY:
            return ImageKey(kind, frame, self._workspace.review.revision, display_settings)
        state = self.state if needs_repair(kind) else self._workspace.document.state
        return ImageKey(kind, frame, None if kind.startswith(PLATE) else state.revision, display_settings)

    def get_visible_region(self) -> ViewportRegion:
        camera = self._workspace.camera
        return _align_region(camera.to_plate(0j), camera.to_plate(camera.screen_size), camera.step, 1)

    def get_pending_kinds(self, frame: int) -> list[str]:
        """Return the visible kinds of `frame` that are neither cached nor failed."""
        region = self.get_visible_region()
        return [
            kind for kind in self.get_visible_kinds() if not self._is_resolved(self.get_image_key(kind, frame), region)
        ]

    def get_cached_frames(self) -> set[int]:
        region = self.get_visible_region()
        image_keys = [self.get_image_key(kind, 0) for kind in self.get_visible_kinds()]
        return {
            frame
            for frame in self.cache.get_frames()
            if all(
                self.cache.covers_region(ImageKey(kind, frame, revision, display_settings), region)
                for kind, _, revision, display_settings in image_keys
            )
        }

    def get_error(self) -> str | None:
        image_keys = (self.get_image_key(kind, self._workspace.timeline.frame) for kind in self.get_visible_kinds())
        return self._workspace.plate_error or next(
            (self._errors[image_key] for image_key in image_keys if image_key in self._errors), None
        )

    def get_images_to_draw(self, kind: str) -> list[ViewerImage]:
        """Return the current frame's images of `kind`, or the closest available placeholder until they load."""
        image_key = self.get_image_key(kind, self._workspace.timeline.frame)
        if images := self.cache.get(image_key):
            self._latest_images[kind] = images[0]
            return images
        latest = None if image_key in self._errors else self._latest_images.get(kind)
        if latest and latest.image_key.frame == image_key.frame:
            return [latest]
        if kind.endswith("overlay"):
            return []
        if kind.startswith(RESULT) and not (latest and self._is_rendered(image_key.frame)):
            return self.get_images_to_draw(kind.replace(RESULT, PLATE))
        return [latest] if latest else []

    def close(self) -> None:
        self._refresh_timer.stop()
        self._scrub_timer.stop()
        self.cache.clear()

    def _reset(self) -> None:
        for request in self._pending.values():
            request.cancel_silently()
        self._pending = {}
        self._errors = {}
        self._latest_images = {}
        self.state = self._workspace.document.state
        self.cache.clear()
        self._on_change()

    def _on_change(self) -> None:
        if not (self._workspace.view_settings.value.paused and self._workspace.ready):
            self.state = self._workspace.document.state
        self._refresh_timer.start()
        self.changed.emit()

    def _is_resolved(self, image_key: ImageKey, region: ViewportRegion) -> bool:
        return image_key in self._errors or self.cache.covers_region(image_key, region)

    def _is_rendered(self, frame: int) -> bool:
        return self._workspace.timeline.states.get(frame) == RENDERED

    def _list_required_images(self) -> list[ImageKey]:
        """Return the keys to request, highest priority first."""
        timeline = self._workspace.timeline
        kinds = self.get_visible_kinds()
        frames = [timeline.frame]
        if timeline.direction:
            while len(frames) <= _PREFETCH_FRAMES and (frame := timeline.get_next_frame(frames[-1])) is not None:
                frames.append(frame)
        elif not self._is_rendered(timeline.frame):
            # The plate is the placeholder while the result is computed.
            pending_kinds = self.get_pending_kinds(timeline.frame)
            kinds = [kind.replace(RESULT, PLATE) for kind in pending_kinds if kind.startswith(RESULT)] + kinds
            kinds = [kind for kind in kinds if not (self.scrubbing and needs_repair(kind))]
        return list(dict.fromkeys(self.get_image_key(kind, frame) for frame in frames for kind in kinds))

    def _update_requests(self) -> None:
        if not self._workspace.ready:
            return
        required = self._list_required_images()
        camera = self._workspace.camera
        region = self.get_visible_region()
        for image_key, request in self._pending.items():
            if image_key not in required:
                request.cancel()
        for image_key in required:
            if image_key not in self._pending and not self._is_resolved(image_key, region):
                self._request_image(
                    image_key,
                    _align_region(camera.to_plate(0j), camera.to_plate(camera.screen_size), camera.step, _REQUEST_GRID),
                )
        self.changed.emit()

    def _request_image(self, image_key: ImageKey, region: ViewportRegion) -> None:
        repaired = needs_repair(image_key.kind)
        on_end = partial(self._on_end, image_key, region)
        self._pending[image_key] = self._workspace.link.ask(
            "repaired picture" if repaired else "picture",
            self.state.shot if repaired else self._workspace.document.shot,
            done=on_end,
            failed=on_end,
            dropped=on_end,
            kind=image_key.kind,
            frame=image_key.frame,
            look=image_key.display_settings._asdict(),
            report=self._workspace.review.directory,
            **region.to_request_fields(),
        )

    def _on_end(self, image_key: ImageKey, region: ViewportRegion, reply: Message) -> None:
        del self._pending[image_key]
        if reply["end"] == "done":
            # An obsolete image is still newer than the displayed one, and keeps scrubbing responsive.
            image = self._latest_images[image_key.kind] = ViewerImage.from_reply(image_key, region.step, reply)
            self.cache.add(image, self._get_eviction_rank)
        elif reply["end"] == "failed":
            self._errors[image_key] = reply["error"]
        self._update_requests()

    def _get_eviction_rank(self, image_key: ImageKey) -> tuple[int, ...]:
        """Evict outdated revisions and display settings first, then hidden kinds, then the most distant frames."""
        distance = self._workspace.timeline.get_playhead_distance(image_key.frame)
        outdated = image_key != self.get_image_key(image_key.kind, image_key.frame)
        if not outdated and distance <= (_PREFETCH_FRAMES if self._workspace.timeline.direction else 0):
            return (0,)
        return outdated, image_key.kind not in self.get_visible_kinds(), distance


def _align_region(top_left: complex, bottom_right: complex, step: int, grid: int) -> ViewportRegion:
    left, top = (math.floor(edge / grid) * grid for edge in (top_left.real, top_left.imag))
    right, bottom = (math.ceil(edge / grid) * grid for edge in (bottom_right.real, bottom_right.imag))
    return ViewportRegion(QRect(left, top, right - left, bottom - top), step)
