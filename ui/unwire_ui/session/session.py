"""The state and controllers of one panel, used by widgets, hosts and tests."""

from PySide6.QtCore import QObject

from unwire.client import Engine
from unwire_ui.session.file_controller import FileController
from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.importer import Importer
from unwire_ui.session.inspector import Inspector
from unwire_ui.session.paint_use import PaintUseMonitor
from unwire_ui.session.pixel_readout import PixelReadout
from unwire_ui.session.player import Player
from unwire_ui.session.qc_controller import QCController
from unwire_ui.session.renderer import Renderer
from unwire_ui.session.review_movie import ReviewMovie
from unwire_ui.session.segmentation_controller import SegmentationController
from unwire_ui.session.spot_navigator import SpotNavigator
from unwire_ui.session.tracker import Tracker
from unwire_ui.session.wire_finder import WireDetector, WireFinder
from unwire_ui.session.workspace import Workspace


class Session(Workspace):
    """The playback cache has the same size, `engine.cache_mb`, as the worker's decoded frame cache."""

    def __init__(self, parent: QObject | None, engine: Engine) -> None:
        super().__init__(parent, engine)
        self.file_controller = FileController(self)
        self.frame_loader = FrameLoader(self, engine.cache_mb)
        self.player = Player(self, self.frame_loader)
        self.readout = PixelReadout(self, self.frame_loader)
        self.inspector = Inspector(self, self.frame_loader)
        self.paint_use_monitor = PaintUseMonitor(self, self.frame_loader)
        self.tracker = Tracker(self)
        self.wire_detector = WireDetector(self, self.frame_loader)
        self.wire_finder = WireFinder(self)
        self.spot_navigator = SpotNavigator(self)
        self.renderer = Renderer(self, self.frame_loader)
        self.review_movie = ReviewMovie(self, self.file_controller, self.renderer)
        self.importer = Importer(self, self.file_controller)
        self.qc_controller = QCController(self, self.file_controller, self.renderer)
        self.segmentation_controller = SegmentationController(self, self.file_controller)

    def close(self) -> None:
        """Autosave unsaved changes and stop the workers. Idempotent."""
        self.file_controller.close()
        # Without a plate, no controller sends requests.
        self.plate = None
        self.timeline.direction = 0
        self.frame_loader.close()
        self.renderer.close()
        self.review_movie.runner.cancel()
        self.qc_controller.link.close()
        self.link.close()
