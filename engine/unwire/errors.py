"""Expected errors. The command line reports each as one line and an exit code."""

from __future__ import annotations

import enum
import os
import re

_ALLOCATION_FAILURE = re.compile(
    r"failed to map segment|cannot map zero-fill pages|bad[_ ]alloc|can't start new thread|pthread_create failed"
    r"|(out of|insufficient|not enough) memory|(cannot|can't|could not|unable to|failed to) allocate"
    r"|allocation (still )?failed|MemoryError",
    re.IGNORECASE,
)


class ErrorCode(str, enum.Enum):
    """Identifies the errors that hosts handle specially. The values are part of the worker protocol."""

    OUTPUT_EXISTS = "output_exists"
    UNSUPPORTED_COLOURSPACE = "unsupported_colourspace"
    NO_SHAPES = "no_shapes"
    UNSUPPORTED_ROTO = "unsupported_roto"


class UnwireError(Exception):
    """Formats as ``path: frame N: cause``, omitting the parts that are None."""

    exit_code = 2
    code: ErrorCode | None = None

    def __init__(
        self,
        cause: str,
        path: str | os.PathLike[str] | None = None,
        frame: int | None = None,
        *,
        code: ErrorCode | None = None,
        hint: str = "",
    ) -> None:
        """`hint` is advice for the command line only. It is appended to `cause`, so it starts with a separator."""
        super().__init__(cause, path, frame)
        self.cause = cause + hint
        self.cause_without_hint = cause
        self.path = None if path is None else os.fspath(path)
        self.frame = frame
        self.code = code or self.code

    def __str__(self) -> str:
        return self._format_message(self.cause)

    def to_fields(self) -> dict[str, str | None]:
        """Return the JSON fields of a failed worker reply or an error event."""
        return {
            "error": str(self),
            "error_code": self.code,
            "kind": type(self).__name__,
            "path": self.path,
            "cause": self.cause_without_hint,
            "summary": self._format_message(self.cause_without_hint),
        }

    def _format_message(self, cause: str) -> str:
        parts = (self.path, None if self.frame is None else f"frame {self.frame}", cause)
        return " ".join(": ".join(part for part in parts if part).splitlines())


class InputError(UnwireError):
    """A file, range or setting is invalid. Retrying with the same input fails again."""


class MachineError(UnwireError):
    """A device, package, permission or disk space is unavailable. Retrying on another machine may succeed."""

    exit_code = 3


def describes_allocation_failure(message: str) -> bool:
    """Return whether `message` is how the loader, Python or a native library reports a failed allocation."""
    return _ALLOCATION_FAILURE.search(message) is not None


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception that led to it, is a failed allocation.

    Libraries report one as ImportError, OSError, RuntimeError or their own types, and may wrap it in another.
    """
    while error is not None:
        if isinstance(error, MachineError) and not isinstance(error.__cause__, ImportError):
            return False  # It already has its own message and exit code, as for GPU memory.
        message = error.cause if isinstance(error, UnwireError) else getattr(error, "strerror", None) or str(error)
        if isinstance(error, MemoryError) or describes_allocation_failure(message):
            return True
        error = error.__cause__ or error.__context__
    return False
