"""A small synthetic shot with grain and a soft wire. Its result is initially the ground truth."""

import json

import cv2
import numpy as np

from tests.qc.defects import DefectFrame
from tests.shots import FIRST_FRAME, SyntheticShot, make_texture, make_wire_mask, run_cli, write_image

HEIGHT, WIDTH = 208, 160
MIDDLE_FRAME = FIRST_FRAME + 1


class DeliveredShot(SyntheticShot):
    def __init__(self, directory, frame_count=3, thickness=4, wire_value=0.9, decorate=lambda image: image, **options):
        super().__init__(directory, {}, {})
        self.frames = {}
        self.options = options
        background = decorate(make_texture(HEIGHT, WIDTH + 3 * frame_count, size=4))
        for index, frame in enumerate(range(FIRST_FRAME, FIRST_FRAME + frame_count)):
            grainless = background[:, 3 * index : 3 * index + WIDTH]
            grain = 0.008 * np.random.default_rng(frame).standard_normal(grainless.shape, np.float32)
            wire_mask = make_wire_mask(HEIGHT, WIDTH, 70 + 4 * index, thickness)
            alpha = cv2.GaussianBlur(wire_mask.astype(np.float32), (5, 5), 0.8)
            self.truth[frame] = grainless + grain
            self.holes[frame] = alpha > 0
            plate = grainless + alpha[..., None] * (wire_value - grainless) + grain
            previous = self.truth.get(frame - 1)
            self.frames[frame] = DefectFrame(plate, self.truth[frame], self.holes[frame], previous, grainless)
            write_image(self.get_path("plate", frame), plate, **options)
            write_image(self.get_path("matte", frame), self.holes[frame])
            self.write_result(frame, self.truth[frame])
        self.file = directory / "shot.unwire"

    def write_result(self, frame, pixels, **options):
        write_image(self.get_path("clean", frame), pixels, **self.options | options)

    def inject_defect(self, defect, frame=MIDDLE_FRAME, **options):
        self.write_result(frame, self.frames[frame].inject_defect(defect, **options))

    def get_qc_arguments(self):
        return [
            "qc",
            self.get_path("plate"),
            self.get_path("clean"),
            "--matte",
            self.get_path("matte"),
            "-o",
            self.directory / "qc",
        ]

    def run_qc(self, *options):
        """Run QC and return the exit code. The detector is off, so that new weights affect only its own tests."""
        return run_cli(*self.get_qc_arguments(), "--no-detector", *options)

    def save(self):
        arguments = (
            self.get_path("plate"),
            "--matte",
            self.get_path("matte"),
            "--output",
            self.get_path("clean"),
            "-o",
            self.file,
        )
        assert run_cli("new", *arguments) == 0
        return self

    def run_qc_on_shot_file(self, *options):
        return run_cli("qc", self.file, "-o", self.directory / "qc", "--no-detector", *options)

    @property
    def report(self):
        return json.loads((self.directory / "qc/qc.json").read_text())

    @property
    def page(self):
        return (self.directory / "qc/index.html").read_text("utf-8")

    def list_findings(self, severity=None):
        findings = self.report["findings"]
        return {(x["frame"], x["check"]) for x in findings if severity in (None, x["severity"])}

    def get_finding(self, check):
        return next(finding for finding in self.report["findings"] if finding["check"] == check)
