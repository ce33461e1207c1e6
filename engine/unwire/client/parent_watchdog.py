"""`python -m unwire.client.parent_watchdog COMMAND...`: run an `unwire` command until it ends or stdin closes.

The OS closes the pipe however the host exits, so a host crash does not leave the command running.
"""

from __future__ import annotations

import contextlib
import os
import runpy
import signal
import sys
import threading
import time

from unwire.client.launch import GRACE_SECONDS
from unwire.client.standard_input import detach_standard_input


def _terminate_on_eof(parent_pipe: int) -> None:
    with contextlib.suppress(OSError):
        while os.read(parent_pipe, 1):
            pass
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)
    else:
        os.killpg(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    if sys.platform != "win32":
        # A separate process group lets one signal terminate the command and its children.
        os.setpgid(0, 0)
    parent_pipe = detach_standard_input()
    threading.Thread(target=_terminate_on_eof, args=(parent_pipe,), daemon=True).start()
    runpy.run_module("unwire", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
