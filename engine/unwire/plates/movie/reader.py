"""Frame-exact random access to a movie's decoded frames, with bounded memory."""

import functools
import hashlib
import itertools
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from av.video.stream import VideoStream

from unwire.plates.file_properties import get_file_version
from unwire.plates.formats import FormatError
from unwire.plates.movie.container import find_video_stream, open_container, read_packets, translate_ffmpeg_errors
from unwire.plates.movie.packet_index import Keyframe, build_packet_index
from unwire.plates.movie.pixels import PictureFormat, Planes, copy_planes, describe_picture

CACHE_BYTES = 500 * 10**6
"""For the decoded frames of all inter-frame movies together. They let callers read backwards or out of order."""

_MAX_OPEN_MOVIES = 16
_MAX_REORDERED_FRAMES = 64
_FIRST_FRAME_MESSAGE = "the movie's first frame is damaged"
_DAMAGE_MESSAGE = "the frame, or one that it is predicted from, is damaged"
_open_lock = threading.Lock()


class _DecodedFrameCache:
    """Evicts the least recently used frames."""

    def __init__(self) -> None:
        self._frames = OrderedDict[tuple[object, int], Planes]()
        self._byte_count = 0
        self._lock = threading.Lock()

    def get_frame(self, movie_key: object, frame_index: int) -> Planes | None:
        with self._lock:
            if (key := (movie_key, frame_index)) in self._frames:
                self._frames.move_to_end(key)
            return self._frames.get(key)

    def add_frame(self, movie_key: object, frame_index: int, frame: Planes) -> None:
        with self._lock:
            if (key := (movie_key, frame_index)) not in self._frames:
                self._frames[key] = frame
                self._byte_count += _count_bytes(frame)
            self._frames.move_to_end(key)
            while self._byte_count > CACHE_BYTES:
                self._byte_count -= _count_bytes(self._frames.popitem(last=False)[1])


_frame_cache = _DecodedFrameCache()


def _count_bytes(frame: Planes) -> int:
    return sum(plane.nbytes for plane in frame.components)


class MovieReader:
    """Thread-safe. Methods raise FormatError or OSError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._index = build_packet_index(path)
        self.frame_count = len(self._index.frame_indices)
        self._cache_key = object()
        self._lock = threading.RLock()
        self._stream: VideoStream | None = None
        self._frames: Iterator[tuple[int, av.VideoFrame]] | None = None
        self._next_frame_index = 0

    @functools.cached_property
    def picture_format(self) -> PictureFormat:
        """That of the first frame. ProRes and DNxHR have their tags and pixel format in the frames."""
        with self._lock, translate_ffmpeg_errors(_FIRST_FRAME_MESSAGE):
            for _, frame in self._decode_from(self._index.find_keyframe(0)):
                return describe_picture(frame, self._get_stream())
        raise FormatError(_FIRST_FRAME_MESSAGE)

    def read_frame(self, frame_index: int) -> Planes:
        """Return a frame that callers share, and must not modify."""
        expected = self.picture_format.storage
        frame = self._decode_frame(frame_index)
        if frame.storage != expected:
            raise FormatError(f"the movie is {frame.storage} here, but {expected} on its first frame")
        return frame

    def compute_frame_digest(self, frame_index: int) -> str:
        """Hash what the frame is decoded from: its own packet with an intra-frame codec, and otherwise all of them."""
        self._check_frame_index(frame_index)
        digest = hashlib.sha256(self.picture_format.identity.encode())
        if self._index.stream_digest:
            digest.update(f"{self._index.stream_digest} {frame_index}".encode())
        else:
            with self._lock, translate_ffmpeg_errors("the frame is damaged"):
                for _, packet in itertools.islice(self._seek_packets(self._index.find_keyframe(frame_index)), 1):
                    digest.update(memoryview(packet))
        return digest.hexdigest()

    def _check_frame_index(self, frame_index: int) -> None:
        if not 0 <= frame_index < self.frame_count:
            raise FormatError(f"the frame is missing; the movie has {self.frame_count} frames")

    def _decode_frame(self, frame_index: int) -> Planes:
        self._check_frame_index(frame_index)
        if frame := _frame_cache.get_frame(self._cache_key, frame_index):
            return frame
        with self._lock, translate_ffmpeg_errors(_DAMAGE_MESSAGE):
            if frame := _frame_cache.get_frame(self._cache_key, frame_index):
                return frame
            keyframe = self._index.find_keyframe(frame_index)
            frames = self._frames
            if frames is None or not keyframe.first_frame_index <= self._next_frame_index <= frame_index:
                frames = self._decode_from(keyframe)
            # After an error, the decoder's reference pictures cannot be trusted.
            self._frames = None
            for index, decoded in frames:
                frame = copy_planes(decoded)
                if self._index.stream_digest:
                    _frame_cache.add_frame(self._cache_key, index, frame)
                if index == frame_index:
                    self._frames, self._next_frame_index = frames, index + 1
                    return frame
                if index > frame_index:
                    break
        raise FormatError(_DAMAGE_MESSAGE)

    def _decode_from(self, keyframe: Keyframe) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield frame indices and frames. It omits a damaged packet's picture, and those of all later packets."""
        frame_indices = self._index.frame_indices

        def is_shown(number: int) -> bool:
            # In an open GOP, the pictures that are shown before the keyframe refer to the previous GOP.
            return frame_indices.get(number, -1) >= keyframe.first_frame_index

        packets = self._seek_packets(keyframe)
        decoder = self._get_stream().codec_context
        decoder.flush_buffers()
        unverified = deque[int]()  # Packet numbers, from the first whose picture has not come out intact.
        intact_numbers = set[int]()
        # A picture waits for those of all earlier packets: it may refer to one that is shown after it.
        waiting = deque[tuple[int, av.VideoFrame]]()

        def accept_frames(frames: Iterable[av.VideoFrame]) -> bool:
            is_intact = True
            for frame in frames:
                if frame.pts is not None and is_shown(frame.pts):
                    if frame.is_corrupt or frame.decode_error_flags:
                        is_intact = False
                    else:
                        intact_numbers.add(frame.pts)
                        waiting.append((frame.pts, frame))
            while unverified and unverified[0] in intact_numbers:
                intact_numbers.remove(unverified.popleft())
            return is_intact

        for number, packet in packets:
            packet.pts = number  # The decoder copies it to the packet's picture.
            unverified.extend([number] * is_shown(number))
            try:
                if not accept_frames(decoder.decode(packet)) or len(unverified) > _MAX_REORDERED_FRAMES:
                    break
            except av.InvalidDataError:
                if is_shown(number):
                    break
            while waiting and not (unverified and unverified[0] < waiting[0][0]):
                yield frame_indices[waiting[0][0]], waiting.popleft()[1]
        accept_frames(decoder.decode(None))
        yield from ((frame_indices[x], frame) for x, frame in waiting if not (unverified and unverified[0] < x))

    def _seek_packets(self, keyframe: Keyframe) -> Iterator[tuple[int, av.Packet[VideoStream]]]:
        """Return the packets from `keyframe` on, with their numbers."""
        self._frames = None
        if keyframe.packet_number and self._index.is_seekable and (packets := self._seek_timestamp(keyframe)):
            return enumerate(packets, keyframe.packet_number)
        # Timestamps cannot locate the packet, so packets are counted from the start, without being decoded.
        if self._stream:
            self._stream.container.close()
            self._stream = None
        return itertools.islice(enumerate(read_packets(self._get_stream())), keyframe.packet_number, None)

    def _seek_timestamp(self, keyframe: Keyframe) -> Iterator[av.Packet[VideoStream]] | None:
        """Return the packets from `keyframe` on, or None if the container's seek misses it."""
        stream = self._get_stream()
        assert isinstance(stream.container, av.container.InputContainer)
        try:
            stream.container.seek(min(time for time in (keyframe.pts, keyframe.dts) if time is not None), stream=stream)
        except av.FFmpegError:
            return None
        expected = (keyframe.dts if keyframe.pts is None else keyframe.pts) or 0
        for packet in (packets := read_packets(stream)):
            timestamp = packet.dts if keyframe.pts is None else packet.pts
            # After a seek, an MPEG program stream may give a fragment of the previous packet this timestamp.
            if timestamp == expected and keyframe.byte_count in (None, packet.size):
                return itertools.chain([packet], packets)
            if timestamp is not None and timestamp > expected and packet.is_keyframe:
                break
        return None

    def _get_stream(self) -> VideoStream:
        if self._stream is None:
            self._stream = find_video_stream(open_container(self._path))
        return self._stream


def open_movie(path: Path) -> MovieReader:
    """Return the process's reader for the current contents of `path`."""
    with _open_lock:
        return _open_version(Path(path).absolute(), get_file_version(path.stat()))


@functools.lru_cache(_MAX_OPEN_MOVIES)
def _open_version(path: Path, version: tuple[int, ...]) -> MovieReader:
    return MovieReader(path)
