"""Reading user-supplied text files."""

from __future__ import annotations

from pathlib import Path

from unwire.errors import InputError


def read_bytes(path: Path, limit: int) -> bytes:
    """Raises InputError if the file cannot be read or has more than `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"larger than the limit of {limit // 2**20} MB", path)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read: {error.strerror or error}", path) from error


def decode_utf8(data: bytes) -> str:
    """Decode UTF-8, with or without a byte-order mark. Raises InputError instead of guessing another encoding."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(describe_decode_error(error)) from None


def describe_decode_error(error: UnicodeDecodeError) -> str:
    line = error.object.count(b"\n", 0, error.start) + 1
    return f"line {line}: not UTF-8 text; save it again as UTF-8"
