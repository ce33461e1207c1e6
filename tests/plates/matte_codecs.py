"""Mattes with a known right value, and the lossy round trips that mattes make in production."""

import io

import av
import cv2
import numpy as np

from tests.shots import read_image, write_image


def draw_wire(shape, x, thickness=6, slope=0.15, opacity=1.0, blur=0.0, is_binary=False):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    distance = columns - x - slope * (rows - shape[0] / 2)
    coverage = (np.minimum(distance + 0.5, thickness / 2) - np.maximum(distance - 0.5, -thickness / 2)).clip(0, 1)
    coverage = np.float32(coverage > 0.5 if is_binary else coverage)
    return opacity * (cv2.GaussianBlur(coverage, (0, 0), blur) if blur else coverage)


def quantise_samples(matte):
    return np.rint(255 * matte.clip(0, 1)).astype(np.uint8)


def compress_jpeg(matte, quality):
    return cv2.imdecode(cv2.imencode(".jpg", quantise_samples(matte), [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


def compress_h264(mattes, crf, keep_legal_range=False):
    buffer = io.BytesIO()
    with av.open(buffer, "w", "matroska") as container:
        stream = container.add_stream("libx264", 24, options={"crf": str(crf), "threads": "1"})
        stream.cctx.height, stream.cctx.width = mattes[0].shape
        for matte in mattes:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([quantise_samples(matte)] * 3), "rgb24")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(buffer.getvalue())) as container:
        frames = list(container.decode(video=0))
    if keep_legal_range:
        return [frame.to_ndarray()[: frame.height].copy() for frame in frames]
    return [frame.to_ndarray(format="rgb24").max(axis=2) for frame in frames]


def compress_dwa(matte, path, level=45):
    write_image(path, np.dstack([matte] * 3), compression=f"dwaa:{level}")
    return read_image(path).max(axis=2)
