"""Parsing of image sequence and movie names, and frame ranges."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from unwire.errors import InputError
from unwire.plates import name_syntax
from unwire.plates.movie.frame_path import MovieFramePath
from unwire.plates.name_syntax import NamePattern
from unwire.shot.frames import group_consecutive
from unwire.shot.paths import expand_user
from unwire.shot.result_names import MOVIE_NAME
from unwire.shot.result_names import MOVIE_SUFFIXES as MOVIE_SUFFIXES

IMAGE_SUFFIXES = frozenset({".exr", ".sxr", ".dpx", ".cin", ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".tga"})
MAX_FRAMES = 1_000_000
STILL_FRAME = 1
DEFAULT_MOVIE_START = 1

_MAX_LISTED_SEQUENCES = 4
_VIEW_TOKEN_ERROR = "a single view is expected here; replace %V or %v with the view's name"
_RANGE = re.compile(r"(-?\d{1,9})(?:-(-?\d{1,9})(?:[x:](\d{1,9}))?)?")


@dataclass(frozen=True)
class Sequence:
    """Files named `name_prefix` + frame number + `name_suffix`. A still has no padding, and is used for every frame.

    `typed_frame` is the frame whose file name stood for the whole sequence, if one did. `frame_range` holds the frames
    that the name listed, if it did. `padding_includes_sign` distinguishes frame -002 from -0002 at a padding of 4.
    A movie is one file, `name_prefix` + `name_suffix`, whose first frame has the number `movie_start`.
    """

    directory: Path
    name_prefix: str
    name_suffix: str = ""
    padding: int | None = None
    typed_frame: int | None = None
    frame_range: frozenset[int] | None = None
    padding_includes_sign: bool = True
    movie_start: int | None = None

    @classmethod
    def parse(cls, name: str | os.PathLike[str]) -> Sequence:
        """Accepts a pattern (see `name_syntax`), a glob, any one frame, a still, a movie, or a sequence's directory."""
        path = expand_user(name)
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            return _select_only_sequence(path, _list_directory(path), path)
        if movie_name := MOVIE_NAME.fullmatch(path.name):
            return _parse_movie_name(path, movie_name)
        file_name, range_text = path.name, None
        if not os.path.lexists(path):
            file_name, range_text = name_syntax.split_trailing_range(path.name)
        sequence = _parse_file_name(path.parent, file_name)
        if range_text is None or sequence.is_still:
            return sequence
        if sequence.frame_range is not None:
            raise InputError("the name has two frame ranges; remove one", path)
        return replace(sequence, typed_frame=None, frame_range=_parse_name_range(range_text, path))

    @property
    def is_still(self) -> bool:
        return self.padding is None and not self.is_movie

    @property
    def is_movie(self) -> bool:
        return self.movie_start is not None

    @property
    def suffix(self) -> str:
        return Path("name" + self.name_prefix + self.name_suffix).suffix.lower()

    def __str__(self) -> str:
        return str(self.directory / self._format_pattern())

    def format_name(self) -> str:
        """The file name that `parse` reads back as this sequence, including its range or typed frame."""
        if self.is_still or self.typed_frame is not None:
            return self.get_path(self.typed_frame or 0).name
        name = self._format_pattern()
        expected = NamePattern(self.name_prefix, self.name_suffix, (self.padding or 0,))
        if not self.is_movie and name_syntax.parse_pattern(name) != expected:
            name = f"{self.name_prefix}%0{self.padding}d{self.name_suffix}"
        return name if self.frame_range is None else f"{name} {describe_frames(self.frame_range, None)}"

    def get_path(self, frame: int) -> Path:
        if self.movie_start is not None:
            return MovieFramePath(self.directory / (self.name_prefix + self.name_suffix), frame - self.movie_start)
        return self.directory / (
            self.name_prefix if self.is_still else f"{self.name_prefix}{self._format_number(frame)}{self.name_suffix}"
        )

    def list_frames(self) -> list[int]:
        """The frames on disk that are in `frame_range`, in order.

        Raises InputError if there are none, if an end of the range is missing, or if the padding excludes frames
        that continue the sequence.
        """
        if self.is_still:
            if not os.path.lexists(self.get_path(STILL_FRAME)):
                raise InputError("no such file", str(self))
            return [STILL_FRAME]
        if self.movie_start is not None:
            return self._list_movie_frames(self.movie_start)
        all_numbers = self._extract_numbers(_list_directory(self.directory))
        numbers = [number for number in all_numbers if self.includes_frame(int(number))]
        frames = {int(number) for number in numbers if self._matches_padding(number)}
        if self.typed_frame is not None and self.typed_frame not in frames:
            raise InputError("no such file", self.get_path(self.typed_frame), self.typed_frame)
        excluded = {int(number) for number in numbers if not self._matches_padding(number)}
        if not frames and (numbers or not all_numbers):
            hint = f"; did you mean {self._fit_any_padding(numbers)}?" if numbers else ""
            raise InputError(f"no frames found{hint}", str(self))
        # A frame that exists at both paddings means two separate sequences, of which the padding selects one.
        if excluded.isdisjoint(frames) and any(frame - 1 in frames or frame + 1 in frames for frame in excluded):
            alternative = self._fit_any_padding(numbers)
            is_complete = all(map(alternative._matches_padding, numbers))
            hint = f"did you mean {alternative}?" if is_complete else "rename those files"
            cause = f"frames {describe_frames(excluded)} do not have a padding of {self.padding}; {hint}"
            raise InputError(cause, str(self))
        for frame in (min(self.frame_range), max(self.frame_range)) if self.frame_range else ():
            if frame not in frames:
                cause = f"the file is missing; the sequence has {describe_frames(map(int, all_numbers))}"
                raise InputError(cause, self.get_path(frame), frame)
        return sorted(frames)

    def includes_frame(self, frame: int) -> bool:
        """Whether `frame` is in the name's range. A name without a range includes every frame."""
        return self.frame_range is None or frame in self.frame_range

    def restrict_frames(self, frames: list[int], strict: bool = False) -> list[int]:
        """The `frames` in the name's range. Raises InputError if none is or, when `strict`, if any is not."""
        excluded = [frame for frame in frames if not self.includes_frame(frame)]
        if excluded and (strict or len(excluded) == len(frames)):
            cause = f"outside the range in the name, {describe_frames(self.frame_range or ())}"
            raise InputError(cause, str(self), excluded[0])
        return list(filter(self.includes_frame, frames))

    def list_files(self, frames: Iterable[int]) -> list[Path]:
        """The files that hold `frames`. A movie or still is listed once."""
        return list(dict.fromkeys(map(self.get_path, frames)))

    def _format_pattern(self) -> str:
        start = "" if self.movie_start in (None, DEFAULT_MOVIE_START) else f"@{self.movie_start}"
        return f"{self.name_prefix}{'#' * (self.padding or 0)}{self.name_suffix}{start}"

    def _list_movie_frames(self, first_frame: int) -> list[int]:
        # Imported here, so that parsing a name loads no native library.
        from unwire.plates.image import translate_read_errors
        from unwire.plates.movie.reader import open_movie

        with translate_read_errors(path := self.get_path(first_frame), None):
            frames = range(first_frame, first_frame + open_movie(path).frame_count)
        for frame in (min(self.frame_range), max(self.frame_range)) if self.frame_range else ():
            if frame not in frames:
                hint = f"to number it from 1001, name it {path.name}@1001"
                raise InputError(f"the frame is missing; the movie has {describe_frames(frames)}; {hint}", path, frame)
        return list(filter(self.includes_frame, frames))

    def _format_number(self, frame: int) -> str:
        return str(frame).zfill((self.padding or 0) + (frame < 0 and not self.padding_includes_sign))

    def _matches_padding(self, number: str) -> bool:
        return number == self._format_number(int(number))

    def _extract_numbers(self, file_names: Iterable[str]) -> list[str]:
        pattern = re.compile(f"{re.escape(self.name_prefix)}(-?[0-9]{{1,20}}){re.escape(self.name_suffix)}")
        return [match[1] for name in file_names if (match := pattern.fullmatch(name))]

    def _fit_padding(self, paddings: Iterable[int], numbers: list[str], required_number: str | None = None) -> Sequence:
        """This sequence with the first of `paddings`, and the sign convention, that matches the most `numbers`."""
        candidates = [
            replace(self, padding=padding, padding_includes_sign=includes_sign)
            for padding in paddings
            for includes_sign in (True, False)
        ]
        if required_number is not None:
            candidates = [candidate for candidate in candidates if candidate._matches_padding(required_number)]
        return max(candidates, key=lambda candidate: sum(map(candidate._matches_padding, numbers)))

    def _fit_any_padding(self, numbers: list[str]) -> Sequence:
        return self._fit_padding(name_syntax.list_paddings(max(numbers, key=len)), numbers)


def resolve_name(name: str | os.PathLike[str]) -> Path:
    """The explicit pattern for a directory or glob, which files added later cannot change. Other names are kept."""
    path = Path(name)
    is_implicit = "*" in path.name or os.path.isdir(expand_user(path))  # noqa: PTH112 (as in parse)
    if not is_implicit or name_syntax.VIEW_TOKEN.search(str(path)):
        return path
    sequence = Sequence.parse(path)
    return sequence.directory / sequence.format_name()


def _parse_movie_name(path: Path, match: re.Match[str]) -> Sequence:
    movie_path = path.with_name(match["stem"] + match["suffix"])
    if name_syntax.VIEW_TOKEN.search(str(path)) and not os.path.lexists(movie_path):
        raise InputError(_VIEW_TOKEN_ERROR, path)
    frame_range = _parse_name_range(match["range"].strip(), path) if match["range"] else None
    first_frame = int(match["first_frame"] or DEFAULT_MOVIE_START)
    return Sequence(path.parent, match["stem"], match["suffix"], frame_range=frame_range, movie_start=first_frame)


def _list_directory(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)  # noqa: PTH208 (a Path for each of thousands of frames is slow)
    except FileNotFoundError, NotADirectoryError:
        return []
    except OSError as error:
        raise InputError(f"cannot list the directory: {error.strerror}", directory) from error


def _parse_name_range(range_text: str, path: Path) -> frozenset[int]:
    try:
        return frozenset(parse_frames(range_text))
    except InputError as error:
        raise InputError(error.cause, path) from error


def _parse_file_name(directory: Path, name: str) -> Sequence:
    path = directory / name
    try:
        file_names = _list_directory(directory)
    except InputError:  # Reported by `list_frames` for an input, and as a write error for an output.
        file_names = []
    frame_sequence = _parse_frame_name(directory, name, file_names)
    if os.path.lexists(path):
        return frame_sequence
    if name_syntax.VIEW_TOKEN.search(str(path)):
        raise InputError(_VIEW_TOKEN_ERROR, path)
    pattern = name_syntax.parse_pattern(name)
    if pattern is None and "*" in name:
        return _parse_glob(directory, name, file_names)
    if pattern is None and not frame_sequence._extract_numbers(file_names):
        pattern = name_syntax.parse_bare_range(name)
    if pattern is None:
        return frame_sequence
    single_frame = name_syntax.split_single_frame(pattern)
    if single_frame and not Sequence(directory, pattern.prefix, pattern.suffix)._extract_numbers(file_names):
        number = pattern.prefix.removeprefix(single_frame.prefix)
        candidates = {single_frame.prefix + number.zfill(padding) + pattern.suffix for padding in single_frame.paddings}
        if not candidates.isdisjoint(file_names):
            pattern = single_frame
    frame_range = None if pattern.range_text is None else _parse_name_range(pattern.range_text, path)
    sequence = Sequence(directory, pattern.prefix, pattern.suffix, frame_range=frame_range)
    return sequence._fit_padding(pattern.paddings, sequence._extract_numbers(file_names))


def _parse_frame_name(directory: Path, name: str, file_names: list[str]) -> Sequence:
    """The sequence of which `name` is one frame, or a still. `file_names` lists `directory`."""

    def split_at(field: re.Match[str]) -> Sequence:
        return Sequence(directory, name[: field.start()], name[field.end() :], typed_frame=int(field[0]))

    def has_adjacent_frame(field: re.Match[str]) -> bool:
        return any(abs(int(number) - int(field[0])) == 1 for number in split_at(field)._extract_numbers(file_names))

    field = name_syntax.find_final_number(name)
    if field is None or (len(field[0]) < 3 and name[field.start() - 1] != "."):
        # w.1001.left.exr is always a frame. sh_010_matte.exr is a frame only if 009 or 011 exists.
        inner_fields = name_syntax.find_inner_numbers(name)
        dotted = [inner for inner in inner_fields if name[inner.start() - 1 : inner.end() + 1] == f".{inner[0]}."]
        long_fields = [inner for inner in inner_fields if len(inner[0]) >= 3]
        adjacent = filter(has_adjacent_frame, (inner for inner in inner_fields if inner in long_fields + dotted))
        dotted = [inner for inner in dotted if inner in long_fields]
        field = next(filter(None, [*adjacent, field, *dotted]), None)
    if field is None or (int(field[0]) == 0 and field[0].startswith("-")):
        return Sequence(directory, name)
    sequence = split_at(field)
    return sequence._fit_padding(name_syntax.list_paddings(field[0]), sequence._extract_numbers(file_names), field[0])


def _parse_glob(directory: Path, name: str, file_names: list[str]) -> Sequence:
    """A single * between separators is the frame number. Any other glob must match frames of exactly one sequence."""
    prefix, _, suffix = name.partition("*")
    sequence = Sequence(directory, prefix, suffix, name_syntax.DEFAULT_PADDING)
    is_field = "*" not in suffix and prefix[-1:] in "._- " and suffix.startswith((".", "_"))
    if is_field and prefix and (numbers := sequence._extract_numbers(file_names)):
        return sequence._fit_any_padding(numbers)
    matches = fnmatch.filter(file_names, "*".join(map(glob.escape, name.split("*"))))
    if is_field and not matches:
        return sequence
    sequence = _select_only_sequence(directory, matches, directory / name)
    numbers = sequence._extract_numbers(matches)
    if sequence.is_still or len(numbers) == len(sequence._extract_numbers(file_names)):
        return sequence
    return replace(sequence, frame_range=frozenset(map(int, numbers)))


def _select_only_sequence(directory: Path, file_names: list[str], name: Path) -> Sequence:
    """The one sequence among `file_names`. Beside it, stills such as a thumbnail are ignored. `name` is for errors."""
    images = sorted(
        file_name
        for file_name in file_names
        if not file_name.startswith(".") and Path(file_name).suffix.lower() in IMAGE_SUFFIXES
    )
    sequences, stills, assigned = [], [], set[str]()
    for image in images:
        if image in assigned:
            continue
        sequence = replace(_parse_frame_name(directory, image, images), typed_frame=None)
        if sequence.is_still:
            stills.append(sequence)
            continue
        sequences.append(sequence)
        if len(sequences) > _MAX_LISTED_SEQUENCES:
            break
        numbers = filter(sequence._matches_padding, sequence._extract_numbers(images))
        assigned.update(f"{sequence.name_prefix}{number}{sequence.name_suffix}" for number in numbers)
    candidates = sequences if len(assigned) > 1 else sequences + stills
    if not candidates:
        movies = sorted(file_name for file_name in file_names if MOVIE_NAME.fullmatch(file_name))
        example = f"a movie, such as {directory / movies[0]}" if movies else None
        example = example or f"the frames, such as {directory / 'name.####.exr'}"
        raise InputError(f"no image sequence found; name {example}", name)
    if len(candidates) > 1:
        listed = ", ".join(candidate.format_name() for candidate in candidates[:_MAX_LISTED_SEQUENCES])
        ellipsis = ", ..." if len(candidates) > _MAX_LISTED_SEQUENCES else ""
        raise InputError(f"more than one sequence found; name one of {listed}{ellipsis}", name)
    return candidates[0]


def parse_frames(text: str) -> list[int]:
    """Return the sorted frames of ranges such as ``1001-1010``, ``1001-1099x2`` or ``1001,1005-1007``."""
    frames: set[int] = set()
    normalised = re.sub(r"(?<=\d)\s*[-\N{EN DASH}]\s+|(?<=\d)\N{EN DASH}", "-", text.strip())
    for range_text in re.split(r"[,;\s]+", normalised.strip(",;")):
        if not (match := _RANGE.fullmatch(range_text)) or int(match[3] or 1) == 0:
            raise InputError(f"cannot read the frame range {text!r}; write it like 1001-1010, 1001-1099x2 or 1001,1005")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise InputError(f"the frame range {range_text} runs backwards; write {last}-{first}")
        span = range(first, last + 1, int(match[3] or 1))
        if len(frames) + len(span) > MAX_FRAMES:
            raise InputError(f"the frame range {text!r} has more than {MAX_FRAMES:,} frames")
        frames.update(span)
    return sorted(frames)


def describe_frames(frames: Iterable[int], max_ranges: int | None = 6) -> str:
    """Format `frames` as ``1001-1003,1007``, truncated after `max_ranges` ranges."""
    # Not FrameRange, which rejects numbers above 32 bits, such as the timestamps in some file names.
    ranges = [str(first) if first == last else f"{first}-{last}" for first, last in group_consecutive(frames)]
    return ",".join(ranges[:max_ranges]) + (",..." if max_ranges is not None and len(ranges) > max_ranges else "")
