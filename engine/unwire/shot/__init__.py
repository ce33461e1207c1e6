"""The shot model and its file format. Uses only the Python 3.7 standard library, so that any host can import it."""

from unwire.shot.animation import Pose, is_lost, pose
from unwire.shot.attachments import create_attachment, resolve_attachment
from unwire.shot.file import SUFFIX, dumps, load, loads, save
from unwire.shot.frames import ALWAYS, FrameRange, Frames, FrameSet, combine_ranges, parse_ranges, runs
from unwire.shot.marks import Attachment, Dab, Element, Key, Mark, Paint, Point, Shape, Spline, Stroke, TrackedKey
from unwire.shot.matte_sequence import MatteSequence
from unwire.shot.model import CleanPlate, Holdout, Shot, Wire
from unwire.shot.overrides import Override
from unwire.shot.settings import DOBI, ENGINES, RAFORMER, Settings

__all__ = [
    "ALWAYS",
    "DOBI",
    "ENGINES",
    "RAFORMER",
    "SUFFIX",
    "Attachment",
    "CleanPlate",
    "Dab",
    "Element",
    "FrameRange",
    "FrameSet",
    "Frames",
    "Holdout",
    "Key",
    "Mark",
    "MatteSequence",
    "Override",
    "Paint",
    "Point",
    "Pose",
    "Settings",
    "Shape",
    "Shot",
    "Spline",
    "Stroke",
    "TrackedKey",
    "Wire",
    "combine_ranges",
    "create_attachment",
    "dumps",
    "is_lost",
    "load",
    "loads",
    "parse_ranges",
    "pose",
    "resolve_attachment",
    "runs",
    "save",
]
