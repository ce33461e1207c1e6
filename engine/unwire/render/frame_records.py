"""A record beside each output frame: why it last failed, and what is known of its files.

With the records, `unwire status` reads no image. Their `files` are only a cache of `plates.file_properties`: without a
record, or for a file that has changed since, the file is read.
"""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

from unwire.plates.file_properties import Properties

RECORD_DIRECTORY = ".unwire-status"

_FORMAT_KEY, _FORMAT_VERSION = "unwire_frame_record", 1


class FrameRecord(NamedTuple):
    files: dict[str, Properties]
    failure: str | None = None


def read_record(output_path: Path) -> FrameRecord:
    """Return an empty record if it is missing, damaged or of another version."""
    # Joining strings is several times faster than Path's operators, and `unwire status` reads thousands of records.
    directory = str(output_path).removesuffix(output_path.name)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        with open(f"{directory}{RECORD_DIRECTORY}/{output_path.name}.json", "rb", buffering=0) as file:  # noqa: PTH123
            fields = json.loads(file.read())
        files, failure = fields["files"], fields["failure"]
        is_valid = all(isinstance(value, str) for properties in files.values() for value in properties.values())
        if fields[_FORMAT_KEY] == _FORMAT_VERSION and is_valid:
            return FrameRecord(files, failure and str(failure))
    return FrameRecord({})


def write_record(output_path: Path, record: FrameRecord) -> None:
    """Write `record` if the directory permits. It is neither renamed nor synced, because a partial one is ignored."""
    directory = output_path.parent / RECORD_DIRECTORY
    with contextlib.suppress(OSError):
        directory.mkdir(exist_ok=True)
        fields = {_FORMAT_KEY: _FORMAT_VERSION, "failure": record.failure, "files": record.files}
        (directory / f"{output_path.name}.json").write_bytes(json.dumps(fields).encode())
