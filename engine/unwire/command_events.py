"""JSON events that a command writes to stdout for the `unwire.client` task that started it. See docs/worker.md."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from unwire.errors import UnwireError

ENABLE_VARIABLE = "UNWIRE_JSON_EVENTS"
EVENT_PREFIX = "\x1e"
# The variable is removed, so that programs which this command starts print only their usual output.
_IS_ENABLED = bool(os.environ.pop(ENABLE_VARIABLE, ""))


def emit_event(event_type: str, **fields: Any) -> None:
    """Write a "progress", "note", "error" or "result" event, if a task started this process."""
    if _IS_ENABLED:
        # The first newline ends any partial line of ordinary output.
        print(f"\n{EVENT_PREFIX}{json.dumps({'event': event_type, **fields})}\n", end="", flush=True)


def report_note(text: str) -> None:
    _emit_or_print("note", f"note: {text}", text=text)


def report_error(error: UnwireError) -> None:
    _emit_or_print("error", str(error), **error.to_fields())


def _emit_or_print(event_type: str, line: str, **fields: Any) -> None:
    """Send an event to the task if there is one. Otherwise print `line` to stderr."""
    emit_event(event_type, **fields)
    if not _IS_ENABLED:
        print(f"unwire: {line}", file=sys.stderr, flush=True)
