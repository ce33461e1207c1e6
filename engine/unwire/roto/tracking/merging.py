"""Merges a track into a shot that may have been edited concurrently. Concurrent edits take precedence."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unwire.errors import InputError
from unwire.roto.tracking.request import require_spline
from unwire.shot import Frames, Key, Shape, Shot, Spline, TrackedKey, Wire, load, runs, save

# A lock held for longer than this is assumed to be left by a crashed process.
LOCK_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class TrackSegment:
    """Keys tracked from the artist's key on frame `origin`. None marks a lost frame."""

    origin: int
    keys: dict[int, TrackedKey | None]


def merge_track(
    shot: Shot,
    original: Wire,
    is_new: bool,
    key: Key | None,
    segments: Sequence[TrackSegment],
    lifetime: Frames | None,
) -> tuple[Shot, Wire]:
    """Return `shot` with the track merged, and the updated wire. `original` is the wire when tracking started."""
    wire = next((other for other in shot.wires if other.name == original.name), None)
    if is_new:
        wire = replace(original, name=shot.free_name(original.name.rstrip("0123456789"))) if wire else original
    elif wire is None:
        raise InputError(f'wire "{original.name}" was renamed or removed while it was tracked, so nothing was saved')
    spline = require_spline(wire)
    known_keys = {*require_spline(original).keys, key}
    edited = [other.frame for other in spline.keys if other not in known_keys]
    if key is not None and key.frame not in edited:
        spline = spline.with_key(key).with_track(key.frame, key.frame, (), ())
    for segment in segments:
        spline = apply_segment(spline, segment, edited)
    wire = replace(wire, source=spline, lifetime=lifetime or wire.lifetime)
    return shot.with_wire(wire), wire


def apply_segment[Mark: (Spline, Shape)](spline: Mark, segment: TrackSegment, edited: list[int]) -> Mark:
    origin, keys = segment.origin, segment.keys
    # Keep tracked keys that lie beyond a concurrently added key, because they were tracked from it.
    present = {other.frame for other in spline.tracked}
    writable = (
        f for f in keys if f not in present or not any(0 < (key - origin) / (f - origin) <= 1 for key in edited)
    )
    for run in runs(frame for frame in writable if frame not in edited):
        assert run.first is not None and run.last is not None
        frames = range(run.first, run.last + 1)
        tracked = [key for frame in frames if (key := keys[frame])]
        spline = spline.with_track(run.first, run.last, tracked, runs(frame for frame in frames if not keys[frame]))
    return spline


def add_wires(shot: Shot, wires: Sequence[Wire]) -> Shot:
    """Return `shot` with `wires` appended, except those whose marks it has. A name that is taken is replaced."""
    for wire in wires:
        if any(other.source == wire.source for other in shot.wires):
            continue
        is_taken = any(other.name == wire.name for other in shot.wires)
        shot = shot.with_wire(replace(wire, name=shot.free_name(wire.name.rstrip("0123456789"))) if is_taken else wire)
    return shot


def update_shot_file(path: Path, change: Callable[[Shot], Shot]) -> None:
    """Load the shot file at `path`, apply `change` and save it, under a lock."""
    with _lock_file(path.resolve()):
        save(change(load(path)), path)


@contextlib.contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    # mkdir is atomic on every file system, including network shares.
    lock = path.with_name(f".{path.name}.lock")
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            lock.mkdir()
            break
        except FileExistsError:
            time.sleep(0.02)
        except OSError:
            break  # `save` reports the same error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lock.rmdir()
