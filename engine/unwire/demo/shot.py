"""Writes the demo shot and a before-and-after image."""

from pathlib import Path

import cv2
import numpy as np

from unwire.demo.scene import FIRST_FRAME, Scene
from unwire.errors import InputError
from unwire.files import replace_atomically
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.output_files import OutputState, prepare_directory
from unwire.plates.plate import Plate
from unwire.plates.samples import from_float
from unwire.plates.sequence import Sequence
from unwire.render import open_shot
from unwire.render.output_guard import OutputGuard
from unwire.shot import Shot, save

COMPARISON_FILE_NAME = "before_after.png"
_CONFLICT_MESSAGE = "the file exists and is not the demo's; choose another directory with -o"


def make_shot(directory: Path, width: int = 960, height: int = 540, count: int = 12) -> Shot:
    """Write a plate, a matte and a shot file to `directory`. Only files from an earlier demo are replaced."""
    plate, matte, clean = (Sequence(directory, f"{name}.", ".exr", 4) for name in ("plate", "matte", "clean"))
    frames = range(FIRST_FRAME, FIRST_FRAME + count)
    plate_guard = OutputGuard(plate, "demo", overwrite=False)
    matte_guard = OutputGuard(matte, "demo", overwrite=False)
    for frame in frames:
        for guard, path in ((plate_guard, plate.get_path(frame)), (matte_guard, matte.get_path(frame))):
            if guard.inspect_frame(frame)[0] not in (OutputState.MISSING, OutputState.UNMODIFIED):
                raise InputError(_CONFLICT_MESSAGE, path)
    if (directory / COMPARISON_FILE_NAME).exists() and not plate.get_path(FIRST_FRAME).exists():
        raise InputError(_CONFLICT_MESSAGE, directory / COMPARISON_FILE_NAME)
    prepare_directory(plate, FIRST_FRAME, 0)
    scene = Scene(width, height)
    for frame in frames:
        with plate_guard.protect_frame(frame), matte_guard.protect_frame(frame):
            scene.write(frame, plate.get_path(frame), matte.get_path(frame))
    shot = open_shot(str(plate), matte=str(matte), output=str(clean))
    if not (directory / "demo.unwire").exists():
        save(shot, directory / "demo.unwire")
    return shot


def write_comparison_image(shot: Shot, path: Path) -> None:
    """Write the middle frame before and after repair, each above a 300% crop."""
    columns = []
    for label, name in (("Plate", shot.plate), ("Unwire", shot.output)):
        sequence = Plate(str(name))
        linear = sequence.encoding.to_linear(sequence.read(sequence.frames[len(sequence.frames) // 2]).colour.pixels)
        image = from_float(find_encoding(SRGB).from_linear(linear, 3), np.dtype(np.uint8), 8)
        height, width = image.shape[:2]
        crop = image[height // 4 :, width // 3 :][: height // 3, : width // 3]
        column = np.vstack([image, cv2.resize(crop, (width, height), interpolation=cv2.INTER_NEAREST)])
        column[height - 2 : height + 2] = column[:, :2] = column[:, -2:] = 0
        for text, top in ((label, 0), ("300%", height)):
            cv2.rectangle(column, (0, top), (130, top + 44), (0, 0, 0), cv2.FILLED)
            cv2.putText(column, text, (14, top + 31), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2, cv2.LINE_AA)
        columns.append(column)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", np.hstack(columns)[..., ::-1])[1].tobytes())
