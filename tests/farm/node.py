"""A test node that loads the engine once and forks for each task, so that killing dozens of tasks is fast.

Each input line is a JSON list of tasks to run concurrently. Each output line lists their exit codes.
"""

import functools
import itertools
import json
import os
import resource
import signal
import sys
import threading
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENIMAGEIO_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import unwire.farm.task  # noqa: F401
from unwire.cli.main import main
from unwire.qc.run import run_qc
from unwire.render import render
from unwire.runtime import model
from unwire.shot import load


def run_task(arguments, signal_number=None, step=None, seconds=None, size=None):
    """Run a task. Send it `signal_number` at file operation `step` or after `seconds`, or cap files at `size` bytes."""
    steps = itertools.count(1)

    def on_audit_event(event, details):
        if event in ("open", "os.rename", "os.remove") and str(details[0]).endswith(".partial") and next(steps) == step:
            os.kill(os.getpid(), signal_number)

    sys.addaudithook(on_audit_event)
    if seconds:
        threading.Timer(seconds, os.kill, (os.getpid(), signal_number)).start()
    if size:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.argv = ["unwire", "task", *arguments]
    try:
        main()
    except SystemExit as exit_request:
        os._exit(exit_request.code or 0)
    finally:
        os._exit(99)


if __name__ == "__main__":
    # Render and check one shot first, so that every fork inherits the kernels and the networks.
    model.create_cpu_session = functools.cache(model.create_cpu_session)
    shot = load(file := Path(sys.argv[1]))
    render(shot, device="cpu")
    run_qc(shot, shot.output, file.with_suffix(".qc"))
    for line in sys.stdin:
        children = [os.fork() or run_task(**task) for task in json.loads(line)]
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]), flush=True)
