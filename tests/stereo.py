"""Small stereo shots in each storage layout, with the wire at a different position in each view."""

from pathlib import Path

import numpy as np
import OpenEXR

from tests.shots import FIRST_FRAME, compute_psnr, make_texture, make_wire_mask, read_parts

HEIGHT, WIDTH = 64, 128
VIEWS = ("left", "right")
SINGLE_PART, MULTI_PART, FILE_PER_VIEW = LAYOUTS = ("single-part", "multi-part", "file-per-view")


def get_view_path(pattern, frame, view):
    return Path(str(pattern).replace("####", str(frame)).replace("%V", view))


def write_views(pattern, frame, layout, planes):
    """`planes` maps each view to its channels by name."""

    def cast_planes(channels, prefix=""):
        return {prefix + name: np.ascontiguousarray(plane, np.float16) for name, plane in channels.items()}

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    if layout == FILE_PER_VIEW:
        files = {view: OpenEXR.File(dict(header), cast_planes(channels)) for view, channels in planes.items()}
    elif layout == MULTI_PART:
        parts = [OpenEXR.Part(header | {"view": view}, cast_planes(planes[view]), f"rgba_{view}") for view in planes]
        files = {"": OpenEXR.File(parts)}
    else:
        default_view, *other_views = planes
        channels = cast_planes(planes[default_view])
        for view in other_views:
            channels |= cast_planes(planes[view], f"{view}.")
        files = {"": OpenEXR.File(header | {"multiView": list(planes)}, channels)}
    for view, file in files.items():
        (path := get_view_path(pattern, frame, view)).parent.mkdir(parents=True, exist_ok=True)
        file.write(str(path))


class StereoShot:
    def __init__(self, directory, layout=SINGLE_PART, matte_layout=FILE_PER_VIEW, frame_count=3):
        self.directory, self.layout, self.frames = directory, layout, range(FIRST_FRAME, FIRST_FRAME + frame_count)
        self.plate, self.output = (self.get_pattern(name, layout) for name in ("plate", "clean"))
        self.matte = self.get_pattern("matte", matte_layout)
        self.file = directory / "shot.unwire"
        self.truth, self.holes = {}, {}
        backdrop = make_texture(HEIGHT, WIDTH + 8 + 2 * frame_count)
        for index, frame in enumerate(self.frames):
            for view, disparity, x in zip(VIEWS, (0, 8), (28, 80), strict=True):
                self.truth[frame, view] = backdrop[:, disparity + 2 * index :][:, :WIDTH]
                self.holes[frame, view] = make_wire_mask(HEIGHT, WIDTH, x + 9 * (index % 3))
            self.write(self.plate, frame, {view: self.get_plate(frame, view) for view in VIEWS})
            write_views(self.matte, frame, matte_layout, {view: {"A": self.holes[frame, view]} for view in VIEWS})

    def get_pattern(self, name, layout):
        return self.directory / name / ("%V" if layout == FILE_PER_VIEW else "") / f"{name}.####.exr"

    def get_plate(self, frame, view):
        return np.where(self.holes[frame, view][..., None], 0.9, self.truth[frame, view]).astype(np.float16)

    def get_view_matte(self, view):
        return str(self.matte).replace("%V", view)

    def write(self, pattern, frame, images):
        planes = {view: dict(zip("RGB", np.moveaxis(image, 2, 0), strict=True)) for view, image in images.items()}
        write_views(pattern, frame, self.layout, planes)

    def read(self, frame, view, pattern=None):
        parts = read_parts(get_view_path(pattern or self.output, frame, view))
        channels = parts[VIEWS.index(view) if self.layout == MULTI_PART else 0][1]
        prefix = "right." if self.layout == SINGLE_PART and view == "right" else ""
        return np.dstack([channels[prefix + name] for name in "RGB"])

    def assert_repaired(self, views=VIEWS, pattern=None):
        """The plate scores about 6 dB. Beyond the grown matte of its own view, every pixel is the plate's."""
        for frame in self.frames:
            for view in views:
                result, hole = self.read(frame, view, pattern), self.holes[frame, view]
                assert compute_psnr(result.astype(np.float32), self.truth[frame, view], hole) > 25
                outside = ~np.any([np.roll(hole, shift, axis=1) for shift in range(-8, 9)], axis=0)
                assert (result[outside] == self.get_plate(frame, view)[outside]).all()

    def get_render_arguments(self):
        return ["render", self.plate, "--matte", self.matte, "-o", self.output]

    def get_new_arguments(self):
        return ["new", self.plate, "--matte", self.matte, "--output", self.output, "-o", self.file]
