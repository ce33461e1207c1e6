"""The index of a movie's packets, which makes random access exact.

A packet number counts packets in decoding order. A frame index counts pictures in presentation order, whatever their
timestamps, so a variable frame rate neither repeats nor drops one.
"""

import bisect
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
from av.video.stream import VideoStream

from unwire.plates.formats import FormatError
from unwire.plates.movie.container import find_video_stream, open_container, read_packets, translate_ffmpeg_errors
from unwire.plates.sequence import MAX_FRAMES

_MAX_MISSING_SECONDS = 0.5


class Keyframe(NamedTuple):
    """A packet at which decoding can start. Frames from `first_frame_index` on need no earlier packet."""

    packet_number: int
    first_frame_index: int
    pts: int | None
    dts: int | None
    byte_count: int | None


@dataclass(frozen=True)
class PacketIndex:
    """`frame_indices` maps packet numbers to frame indices. It omits packets that are not shown.

    `stream_digest` covers every packet. It is None for an intra-frame codec, whose frames are hashed one by one.
    """

    frame_indices: dict[int, int]
    keyframes: Sequence[Keyframe]
    is_seekable: bool
    stream_digest: str | None

    def find_keyframe(self, frame_index: int) -> Keyframe:
        position = bisect.bisect_right(self.keyframes, frame_index, key=lambda keyframe: keyframe.first_frame_index)
        return self.keyframes[position - 1]


class _PacketInfo(NamedTuple):
    pts: int | None
    dts: int | None
    is_keyframe: bool
    is_discarded: bool
    byte_count: int | None = None


def build_packet_index(path: Path) -> PacketIndex:
    """Raises FormatError if the movie is truncated or has no frames."""
    with open_container(path) as container, translate_ffmpeg_errors("the movie is truncated or damaged"):
        stream = find_video_stream(container)
        is_intra = stream.codec_context.codec.intra_only
        digest = hashlib.sha256()
        packets = (is_intra and _read_container_index(stream, path)) or _scan_packets(stream, digest)
        timestamps = [packet.dts if packet.pts is None else packet.pts for packet in packets]
        key_times = [time for time, packet in zip(timestamps, packets, strict=True) if packet.is_keyframe or is_intra]
        is_seekable = None not in key_times and key_times == sorted(set(key_times))  # type: ignore[type-var]
        # AVI stores no presentation times, and an interlaced stream may have one packet for each field.
        is_interlaced = stream.codec_context.field_order > 1
        has_times = is_seekable and container.format.name != "avi" and None not in (packet.pts for packet in packets)
    if is_intra:
        order = list(range(len(packets)))
    elif has_times and not is_interlaced:
        order = sorted(range(len(packets)), key=lambda number: packets[number].pts or 0)
    else:
        order = _decode_presentation_order(path)
    # A stream that was cut out of a longer one starts with pictures that refer to removed packets.
    order = list(itertools.dropwhile(lambda number: not (is_intra or packets[number].is_keyframe), order))
    frame_indices: dict[int, int] = {}
    keyframes = []
    for number in order:
        packet = packets[number]
        if is_intra or packet.is_keyframe:
            keyframes.append(Keyframe(number, len(frame_indices), packet.pts, packet.dts, packet.byte_count))
        if not packet.is_discarded:
            frame_indices[number] = len(frame_indices)
    if not 0 < len(frame_indices) <= MAX_FRAMES:
        raise FormatError(f"the movie has {len(frame_indices)} frames; expected 1 to {MAX_FRAMES}")
    return PacketIndex(frame_indices, keyframes, is_seekable, None if is_intra else digest.hexdigest())


def _read_container_index(stream: VideoStream, path: Path) -> list[_PacketInfo] | None:
    """Return the packets of an intra-frame QuickTime or MXF stream without reading them, or None for another format."""
    format_name = stream.container.format.name
    if format_name == "mxf" and stream.duration and stream.time_base and stream.time_base * stream.base_rate == 1:
        times = range(stream.start_time or 0, (stream.start_time or 0) + stream.duration)
        if _has_complete_packet(stream, times[-1]):
            return [_PacketInfo(time, time, True, False) for time in times]
    elif format_name.startswith("mov") and stream.frames:
        entries, file_size = list(stream.index_entries), path.stat().st_size
        _check_frame_count(sum(entry.pos + entry.size <= file_size for entry in entries), len(entries))
        return [_PacketInfo(entry.timestamp, entry.timestamp, True, entry.is_discard) for entry in entries]
    return None


def _has_complete_packet(stream: VideoStream, timestamp: int) -> bool:
    with open_container(Path(stream.container.name)) as container:
        try:
            container.seek(timestamp, stream=(other := find_video_stream(container)))
        except av.FFmpegError:
            return False
        return any(packet.pts == timestamp and not packet.is_corrupt for packet in read_packets(other))


def _scan_packets(stream: VideoStream, digest: hashlib._Hash) -> list[_PacketInfo]:
    """Read every packet, and add it to `digest`. Raises FormatError if the header promises more."""
    packets, end_time, is_last_incomplete = [], 0, False
    digest.update(stream.codec_context.extradata or b"")
    for packet in read_packets(stream):
        digest.update(memoryview(packet))
        packets.append(_PacketInfo(packet.pts, packet.dts, packet.is_keyframe, packet.is_discard, packet.size))
        end_time, is_last_incomplete = max(end_time, (packet.pts or 0) + (packet.duration or 0)), packet.is_corrupt
    complete_count, format_name = len(packets) - is_last_incomplete, stream.container.format.name
    if format_name.startswith("mov"):
        _check_frame_count(complete_count, len(stream.index_entries))
    elif format_name == "mxf":
        _check_frame_count(complete_count, stream.duration or 0)
    elif format_name == "avi" and packets:
        # The header counts dropped frames too, which have no packet.
        _check_frame_count((packets[-1].dts or 0) + 1 - is_last_incomplete, stream.frames)
    elif (duration := _get_matroska_duration(stream)) is not None and stream.time_base:
        seconds = float(end_time * stream.time_base)
        if seconds < duration - min(_MAX_MISSING_SECONDS, duration / 20):
            raise FormatError(f"the movie is truncated: it has {seconds:.2f} of {duration:.2f} seconds")
    _check_frame_count(complete_count, len(packets))
    return packets


def _get_matroska_duration(stream: VideoStream) -> float | None:
    """Return the seconds in the stream's DURATION tag. The container's duration may be that of a longer audio track."""
    try:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
    except KeyError, ValueError:
        return None
    return 3600 * hours + 60 * minutes + seconds


def _check_frame_count(actual: int, expected: int) -> None:
    if actual < expected:
        raise FormatError(f"the movie is truncated: it has {actual} of {expected} frames")


def _decode_presentation_order(path: Path) -> list[int]:
    """Return the packet number of each picture, by decoding the entire movie."""
    with open_container(path) as container, translate_ffmpeg_errors("the movie is damaged"):
        stream = find_video_stream(container)
        order = []
        for number, packet in itertools.dropwhile(
            lambda item: not item[1].is_keyframe, enumerate(read_packets(stream))
        ):
            packet.pts = number
            order += [frame.pts for frame in stream.codec_context.decode(packet)]
        order += [frame.pts for frame in stream.codec_context.decode(None)]
    return [number for number in order if number is not None]
