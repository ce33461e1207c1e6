"""Commands report to tasks through JSON events and error codes, not through message text."""

import json
import pickle
import shlex
import sys

import pytest

from tests.shots import make_shot
from tests.worker.test_tasks import ENGINE, create_fake_engine, wait_for_status
from unwire.client import CommandTask
from unwire.client.tasks import DONE, FAILED
from unwire.command_events import EVENT_PREFIX
from unwire.errors import ErrorCode, InputError


def test_existing_output_has_error_code_and_summary_without_hint(tmp_path):
    shot = make_shot(tmp_path, 1)
    path = shot.get_path("clean", 1001)
    path.write_bytes(shot.get_path("plate", 1001).read_bytes())
    status = wait_for_status(CommandTask(ENGINE, *map(str, shot.get_render_arguments())))
    assert (status.state, status.error_code, status.reply["path"]) == (FAILED, ErrorCode.OUTPUT_EXISTS, str(path))
    assert status.error.startswith(status.reply["summary"]) and status.error.endswith("--overwrite")
    assert "--overwrite" not in status.reply["summary"]


@pytest.mark.skipif(sys.platform != "linux", reason="the fake engine is a shell script")
def test_only_complete_events_change_status(tmp_path):
    events = {"event": "note", "text": "two\nlines"}, {"event": "progress", "stage": "learning", "done": 2, "total": 5}
    text_lines = ["frame 7: 1/9 on cpu", "unwire: note: text"]
    lines = [*(EVENT_PREFIX + json.dumps(event) for event in events), *text_lines, EVENT_PREFIX + '{"event": "no']
    status = wait_for_status(CommandTask(create_fake_engine(tmp_path, f"printf '%s\\n' {shlex.join(lines)}"), "qc"))
    assert (status.state, status.notices, status.reply["output"]) == (DONE, ("two\nlines",), "\n".join(text_lines))
    assert (status.stage, status.completed_count, status.total_count, status.last_frame) == ("learning", 2, 5, None)


def test_code_and_hint_survive_transfer_from_child_process():
    error = InputError("empty", "a.nk", 3, code=ErrorCode.NO_SHAPES, hint="; use --list")
    assert str(error) == "a.nk: frame 3: empty; use --list"
    assert pickle.loads(pickle.dumps(error)).to_fields() == error.to_fields()
