# ruff: noqa: E402 (the fake must be installed before the plug-in is imported)
import contextlib
import io
import os
import sys
import threading
from unittest import mock

import pytest

from tests.nuke.fake_nuke import api

os.environ["QT_QPA_PLATFORM"] = "offscreen"
sys.modules.update(nuke=api.module, nukescripts=api.scripts)

from tests.nuke.compositor import Comp, make_finished_task
from tests.shots import run_cli
from unwire import command_events
from unwire.client import Engine, tasks
from unwire.client.tasks import DONE
from unwire.errors import UnwireError
from unwire.worker.request_context import RequestContext
from unwire.worker.services import SERVICES
from unwire.worker.state import WorkerState
from unwire_nuke import actions, task_runner


def run_service_in_process(engine, service, shot, **fields):
    try:
        context = RequestContext(WorkerState("cpu", 100), shot, lambda: False, lambda step: None)
        return make_finished_task(state=DONE, reply=SERVICES[service].handler(context, **fields))
    except UnwireError as error:
        return make_finished_task(**tasks._build_error_status(error.to_fields()), reply=error.to_fields())


def run_command_in_process(engine, *args):
    with (
        mock.patch.object(command_events, "_IS_ENABLED", True),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        exit_code = run_cli(*args)
    task = tasks._EventTask()
    task._read_output(io.BytesIO(output.getvalue().encode()))
    status = task._classify_exit(exit_code, errors.getvalue().splitlines())
    return make_finished_task(**status, reply={**task._result, "code": exit_code})


@pytest.fixture(autouse=True)
def manual_timers(monkeypatch):
    monkeypatch.setattr(threading, "Timer", api.Timer)


@pytest.fixture
def in_process(request, monkeypatch):
    """Run the engine in this process, which saves a second per step, unless the test uses `processes`."""
    for name in ("UNWIRE_PYTHON", "UNWIRE_FARM", "OCIO"):
        monkeypatch.delenv(name, raising=False)
    if "processes" not in request.fixturenames:
        monkeypatch.setattr(task_runner, "ServiceTask", run_service_in_process)
        monkeypatch.setattr(actions, "ServiceTask", run_service_in_process)
        monkeypatch.setattr(task_runner, "CommandTask", run_command_in_process)


@pytest.fixture
def processes(monkeypatch):
    """The list of processes that the plug-in starts."""
    started = []
    open_process = Engine._spawn_process
    monkeypatch.setattr(
        Engine, "_spawn_process", lambda *args, **kwargs: started.append(open_process(*args, **kwargs)) or started[-1]
    )
    return started


@pytest.fixture
def comp(tmp_path, in_process):
    """A saved GUI script with a Read and a Roto connected to an Unwire node, in a path with special characters."""
    yield Comp(tmp_path / "sh 010 [exit] $x é")
    assert (
        not api.session.errors and not task_runner.active_runners and not api.session.progress_bars and api.session.undo
    )
