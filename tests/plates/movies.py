"""Encodes small movies with known contents."""

from fractions import Fraction

import av
import numpy as np

CODECS = {
    "prores": ("prores_ks", "yuv422p10le", {"profile": "3"}),
    "prores4444": ("prores_ks", "yuva444p10le", {"profile": "4"}),
    "dnxhr": ("dnxhd", "yuv422p10le", {"profile": "dnxhr_hqx"}),
    "h264": ("libx264", "yuv420p", {"crf": "12", "x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0"}),
    "h264_open": ("libx264", "yuv420p", {"x264-params": "keyint=7:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}),
    "h264_lossless": ("libx264", "yuv444p", {"qp": "0"}),
    "mpeg2": ("mpeg2video", "yuv420p", {"g": "9", "bf": "2", "qmax": "3"}),
    "ffv1": ("ffv1", "yuv444p12le", {}),
    "png": ("png", "rgb48be", {}),
    "qtrle": ("qtrle", "argb", {}),
}
_MATRICES = {1: "itu709", 6: "itu601", 9: "bt2020"}


def write_movie(path, images, codec="h264", *, times=None, matrix=1, is_full_range=False, configure=None, **options):
    """`images` are RGB or RGBA from 0 to 1, or VideoFrames. `times` are in frames. `options` go to the container."""
    name, pixel_format, codec_options = CODECS[codec]
    is_yuv = pixel_format.startswith("yuv")
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(name, 25, options=codec_options | {"threads": "1"})
        encoder = stream.codec_context
        encoder.pix_fmt = pixel_format
        if is_yuv:
            encoder.colorspace, encoder.color_range = matrix, 1 + is_full_range
        for index, frame in enumerate(images):
            if isinstance(frame, np.ndarray):
                codes = np.rint(65535 * frame.clip(0, 1)).astype(np.uint16)
                frame = av.VideoFrame.from_ndarray(codes, "rgba64le" if frame.shape[2] == 4 else "rgb48le")
                conversion = {"dst_colorspace": _MATRICES.get(matrix, "itu709"), "dst_color_range": 1 + is_full_range}
                frame = frame.reformat(format=pixel_format, **(conversion if is_yuv else {}))
            if is_yuv:
                frame.colorspace, frame.color_range = matrix, 1 + is_full_range
            if index == 0:
                encoder.width, encoder.height = frame.width, frame.height
                if configure:
                    configure(stream)
            frame.pts, frame.time_base = times[index] if times else index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_numbered_images(count, size=(128, 256)):
    """Image N has a bright column at x = 4 N, over a still texture."""
    texture = np.random.default_rng(0).uniform(0.2, 0.4, (size[0] // 4, size[1] // 4, 1)).repeat(4, 0).repeat(4, 1)
    images = np.tile(texture.astype(np.float32), (count, 1, 1, 3))
    for index, image in enumerate(images):
        image[:, 4 * index : 4 * index + 4] = 0.9
    return list(images)


def read_image_number(pixels):
    return int(pixels[..., 1].astype(np.float32).mean(axis=0).argmax()) // 4
