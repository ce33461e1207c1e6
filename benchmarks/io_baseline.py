"""The I/O baseline, a lower bound on render time: read each frame's plate and matte, and write the plate again.

python benchmarks/io_baseline.py SHOT_DIRECTORY RESULT_DIRECTORY
"""

import sys
from pathlib import Path

import OpenImageIO as oiio


def read(path: Path):
    """Return the file's ImageSpec, and its pixels as float32."""
    if not (file := oiio.ImageInput.open(str(path))):
        raise SystemExit(oiio.geterror())
    image = file.spec(), file.read_image("float")
    file.close()
    return image


def write(path: Path, spec, pixels) -> None:
    file = oiio.ImageOutput.create("exr")
    if not (file.open(str(path), spec) and file.write_image(pixels) and file.close()):
        raise SystemExit(file.geterror())


def main(shot: Path, result: Path) -> None:
    result.mkdir(parents=True, exist_ok=True)
    for plate in sorted(shot.glob("plate.*.exr")):
        read(plate.with_name(plate.name.replace("plate", "matte")))
        write(result / plate.name, *read(plate))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
