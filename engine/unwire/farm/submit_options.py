"""Submission options that all schedulers share."""

import math
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unwire.errors import InputError
from unwire.shot.validation import validate_choice, validate_integer, validate_text

OPENJD, DEADLINE, OPENCUE = FARMS = ("openjd", "deadline", "opencue")
_CPU_CHUNK_SIZE = 50
_GPU_CHUNK_SIZE = 200
_SMALL_PLATE_PIXELS = 1280 * 720


def choose_chunk_size(frame_count: int, pixel_count: int, quality: str, device: str) -> int:
    """Return the frames per task: more for cheaper frames, and balanced so that tasks are about equal.

    Each task starts the engine and reads reference frames on either side. docs/farm.md measures that overhead.
    """
    doublings = (quality == "draft") + (pixel_count < _SMALL_PLATE_PIXELS)
    max_size = _GPU_CHUNK_SIZE if device == "cuda" else _CPU_CHUNK_SIZE * 2**doublings
    return math.ceil(frame_count / math.ceil(frame_count / max_size))


def find_executable() -> str:
    path = shutil.which("unwire", path=sysconfig.get_path("scripts"))
    return Path(path).as_posix() if path else "unwire"


@dataclass(frozen=True, kw_only=True)
class SubmitOptions:
    """The options of `unwire submit`. `executable` is the path of `unwire` on the nodes."""

    farm: str
    directory: Path
    frames: Sequence[int] | None = None
    chunk_size: int | None = None
    device: str = "cpu"
    cores: int | None = None
    priority: int | None = None
    pool: str | None = None
    group: str | None = None
    aliases: Sequence[tuple[str, str]] = ()
    executable: str = field(default_factory=find_executable)
    qc: bool = True
    overwrite: bool = False
    send: bool = True

    def __post_init__(self) -> None:
        validate_choice("--farm", self.farm, FARMS)
        # Not "auto": results differ slightly between devices, so all chunks of a shot must use the same one.
        validate_choice("--device", self.device, ("cpu", "cuda"))
        for name, number, minimum, maximum in (
            ("--chunk", self.chunk_size, 1, 1_000_000),
            ("--cores", self.cores, 1, 1024),
            ("--priority", self.priority, 0, 100),
        ):
            if number is not None:
                validate_integer(name, number, minimum, maximum)
        texts = {"-o": str(self.directory), "--pool": self.pool, "--group": self.group, "--executable": self.executable}
        for name, text in [*texts.items(), *(("--map", path) for pair in self.aliases for path in pair)]:
            if text is not None:
                validate_text(name, text)
        if self.group and self.farm != DEADLINE:
            raise InputError("--group is for Deadline; choose machines on other farms with --pool")

    @property
    def jobs_directory(self) -> Path:
        return self.directory / "jobs"

    @property
    def thread_arguments(self) -> list[str]:
        """The arguments that limit a task to `cores`."""
        return [f"--threads={self.cores}"] if self.cores else []
