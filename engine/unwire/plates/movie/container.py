"""Opening a movie's video stream with PyAV."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from unwire.plates.formats import FormatError


@contextlib.contextmanager
def translate_ffmpeg_errors(cause: str) -> Iterator[None]:
    """Convert FFmpeg's errors to a FormatError that starts with `cause`, except those of the file system or memory."""
    try:
        yield
    except FileNotFoundError, IsADirectoryError, MemoryError:
        raise
    except av.FFmpegError as error:
        raise FormatError(f"{cause}: {error.strerror}") from error


def open_container(path: Path) -> InputContainer:
    # FFmpeg takes a relative name with a colon for a URL.
    with path.open("rb"), translate_ffmpeg_errors("truncated, or not a movie"):
        return av.open(str(path.absolute()), options={"protocol_whitelist": "file"})


def find_video_stream(container: InputContainer) -> VideoStream:
    """Return the largest video stream, other than cover art."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise FormatError("the movie has no video stream")
    if not (streams := [stream for stream in streams if stream.codec_context]):
        raise FormatError("FFmpeg has no decoder for the movie's codec; convert it to EXR")
    stream = max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
    if not stream.codec_context.codec.intra_only:
        # With slice threads, FFmpeg does not notice that macroblocks are missing.
        stream.codec_context.thread_count = 1
    return stream


def read_packets(stream: VideoStream) -> Iterator[av.Packet[VideoStream]]:
    """Yield the packets of `stream` from the container's current position, in decoding order."""
    assert isinstance(stream.container, InputContainer)
    return (packet for packet in stream.container.demux(stream) if packet.size)
