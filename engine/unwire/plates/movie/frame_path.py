"""The path of one frame of a movie."""

import os
from pathlib import Path
from typing import Any

MOVIE_FORMAT = "movie"
"""The `Header.format` of a movie's frame."""


class MovieFramePath(Path):
    """Equal to the movie's path. `frame_index` counts from 0, and paths derived from this one do not have it."""

    def __init__(self, movie_path: str | os.PathLike[str], frame_index: int) -> None:
        super().__init__(movie_path)
        self.frame_index = frame_index

    def with_segments(self, *segments: str | os.PathLike[str]) -> Any:
        return Path(*segments)

    def __reduce__(self) -> tuple[Any, ...]:
        return MovieFramePath, (str(self), self.frame_index)
