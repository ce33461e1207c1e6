"""Small shot files that render quickly."""

from dataclasses import replace

from tests.shots import make_shot
from unwire.render import open_shot, render
from unwire.shot import save


def make_shot_file(directory, name="sh010", count=4, *, is_rendered=True, wire_name="wire", **options):
    """Write a plate, a matte and `name`.unwire into `directory`, and return the shot file."""
    files = make_shot(directory, count, **options)
    settings = {"engine": "dobi", "removal": "all", "grow": 0, "output": directory / "clean" / "clean.####.exr"}
    shot = open_shot(files.get_path("plate"), matte=files.get_path("matte"), **settings)
    save(shot := replace(shot, wires=(replace(shot.wires[0], name=wire_name),)), path := directory / f"{name}.unwire")
    if is_rendered:
        render(shot, threads=1)
    return path
