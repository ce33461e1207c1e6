"""Fetch what supplied the current frame's repair, and exclude the donors of the inspected spot."""

from dataclasses import replace

from PySide6.QtCore import QObject, QRect

from unwire.client import Message
from unwire.shot import FrameRange, Frames, Override
from unwire_ui.models import overrides
from unwire_ui.models.attention import Rectangle, SourceOutline, SpotSources, Tile
from unwire_ui.models.events import Event, connect_all
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.models.view_settings import PLATE
from unwire_ui.session.cache import ImageKey, ViewerImage, ViewportRegion
from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.scheduling import create_debounce_timer
from unwire_ui.session.worker_connection import LatestRequest, Request
from unwire_ui.session.workspace import Workspace

_THUMBNAIL_SIZE = 96
_SNAP_RADIUS = 30  # screen pixels within which a click selects the nearest repaired pixel
_MIN_SNAP_RADIUS = 4  # plate pixels


def _ignore_failure(_: Message) -> None:
    """The viewer already shows the frame's error."""


class Inspector(QObject):
    """`tiles` and `outlines` belong to the current frame. `thumbnails` are keyed by index in the stack of `tile`."""

    def __init__(self, workspace: Workspace, frame_loader: FrameLoader) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._frame_loader = frame_loader
        self._attention_request = LatestRequest(workspace.link)
        self.changed: Event[[]] = Event()
        self.tiles: list[Tile] = []
        self.outlines: list[SourceOutline] = []
        self.source_kinds: set[int] = set()
        self.spot: SpotSources | None = None
        self._spot_request = LatestRequest(workspace.link)
        self._spot_position: complex | None = None
        self._is_loading_tiles = self._is_loading_spot = False
        self.thumbnails: dict[int, ViewerImage] = {}
        self._requested_key: object = None
        self._thumbnail_key: object = None
        self._requests: list[Request] = []
        # Deferred, so that the frame loader's image requests are queued first.
        connect_all(
            create_debounce_timer(self, 0, self._update_request).start,
            frame_loader.changed,
            workspace.attention_settings.changed,
        )

    @property
    def loading(self) -> bool:
        return self._is_loading_tiles or (self._is_loading_spot and self.spot is None)

    @property
    def layer_count(self) -> int:
        return max((tile.layer_count for tile in self.tiles), default=0)

    @property
    def layer(self) -> int:
        """The selected layer index, or -1 (the last) if the model has fewer layers."""
        selected_layer = self._workspace.attention_settings.value.layer
        return selected_layer if selected_layer < self.layer_count else -1

    @property
    def tile(self) -> Tile | None:
        """The tile that supplied most of `spot`."""
        return self.tiles[self.spot.tile_index] if self.spot else None

    def get_donor_weights(self) -> dict[int, float]:
        """Return the fraction of the spot that each plate frame supplied."""
        weights: dict[int, float] = {}
        if self.tile and self.spot:
            for entry, weight in zip(self.tile.stack[1:], self.spot.weights, strict=True):
                if entry.frame is not None:
                    weights[entry.frame] = weights.get(entry.frame, 0) + weight
        return weights

    def show_donor(self, frame: int, stack_index: int | None) -> None:
        """Go to `frame`, and inspect the position at which the entry `stack_index` was sampled, if it is a donor."""
        spot = self.spot
        self._workspace.timeline.seek(frame)
        if spot and stack_index:
            self._workspace.attention_settings.set(position=spot.samples[stack_index - 1])

    def exclude_donor(self, donor: int, frames: Frames | None = None) -> None:
        """Exclude `donor` from the inspected tile's area on `frames`: by default in to out if set, else this frame."""
        workspace = self._workspace
        frame = workspace.timeline.frame
        marked_frames = workspace.get_marked_frames(FrameRange(frame, frame))
        frames = frames or (marked_frames if frame in marked_frames else FrameRange(frame, frame))
        if self.tile:
            shot = workspace.document.shot
            override = overrides.create_exclusion(shot, self.tile.window, frame, frames, workspace.plate_view)
            self.exclude_from_override(override, donor)

    def exclude_from_override(self, override: Override, donor: int) -> None:
        override = replace(override, excluded_references=(*override.excluded_references, donor))
        location = MarkLocation(override.name, Part.REGION)
        self._workspace.edit("Exclude Donor", lambda shot: shot.with_override(override), location)

    def include_donor(self, donor: int) -> None:
        """Remove `donor` from the overrides that exclude it at the spot."""
        names = self.spot.excluded.get(donor, ()) if self.spot else ()
        self._workspace.edit("Include Donor", lambda shot: overrides.without_exclusion(shot, names, donor))

    def _update_request(self) -> None:
        workspace = self._workspace
        attention_settings = self._workspace.attention_settings.value
        state = self._frame_loader.state
        is_idle = workspace.ready and not workspace.timeline.direction and not self._frame_loader.scrubbing
        is_required = is_idle and (attention_settings.shown or attention_settings.position is not None)
        request_key = (workspace.timeline.frame, state.revision) if is_required else None
        if request_key != self._requested_key:
            self._requested_key = request_key
            self._attention_request.cancel_silently()
            self._set_tiles({}, loading=bool(request_key))
            if request_key:
                self._attention_request.send_request(
                    "attention", state.shot, self._set_tiles, self._set_tiles, frame=request_key[0]
                )
        self._update_spot()
        self._update_thumbnails()

    def _set_tiles(self, reply: Message, loading: bool = False) -> None:
        self.tiles = [Tile.from_message(tile) for tile in reply.get("tiles", ())]
        # The worker gives pixel indices, and positions are at pixel centres.
        self.outlines = [
            [(complex(x + 0.5, y + 0.5), kind) for x, y, kind in outline] for outline in reply.get("outlines", ())
        ]
        self.source_kinds = {kind for outline in self.outlines for _, kind in outline}
        self._is_loading_tiles = loading
        self._spot_position = None
        self._spot_request.cancel_silently()
        self._set_spot({})
        self._update_spot()

    def _update_spot(self) -> None:
        position = self._workspace.attention_settings.value.position if self.tiles else None
        # The tiles are replaced on the next timer event, and a reply for another state could not index them.
        is_outdated = self._requested_key != (self._workspace.timeline.frame, self._frame_loader.state.revision)
        if position == self._spot_position or (position is not None and is_outdated):
            return
        self._spot_position = position
        if position is None:
            self._spot_request.cancel_silently()
            self._set_spot({})
            return
        self._is_loading_spot = True
        radius = max(_SNAP_RADIUS / self._workspace.camera.scale, _MIN_SNAP_RADIUS)
        fields = {"frame": self._workspace.timeline.frame, "x": position.real, "y": position.imag, "radius": radius}
        shot = self._frame_loader.state.shot
        self._spot_request.send_request("spot sources", shot, self._set_spot, self._set_spot, **fields)

    def _set_spot(self, reply: Message) -> None:
        self.spot = SpotSources.from_message(reply) if "spot" in reply else None
        self._is_loading_spot = False
        self._update_thumbnails()
        self.changed.emit()

    def _update_thumbnails(self) -> None:
        key = self.tile, self._workspace.view_settings.value.display_settings
        if key != self._thumbnail_key:
            self._thumbnail_key = key
            self.thumbnails = {}
            for request in self._requests:
                request.cancel_silently()
            # Skip clean plates: their windows refer to a warped copy that is not stored.
            stack = enumerate(self.tile.stack if self.tile else ())
            self._requests = [
                self._request_thumbnail(index, entry.frame, entry.window)
                for index, entry in stack
                if entry.frame is not None
            ]

    def _request_thumbnail(self, index: int, frame: int, window: Rectangle) -> Request:
        image_key = ImageKey(PLATE, frame, None, self._workspace.view_settings.value.display_settings)
        region = ViewportRegion(QRect(*window), max(1, window.width // _THUMBNAIL_SIZE))

        def on_done(reply: Message) -> None:
            self.thumbnails[index] = ViewerImage.from_reply(image_key, region.step, reply)
            self.changed.emit()

        fields = {
            "kind": PLATE,
            "frame": frame,
            "look": image_key.display_settings._asdict(),
            **region.to_request_fields(),
        }
        return self._workspace.link.ask("picture", self._frame_loader.state.shot, on_done, _ignore_failure, **fields)
