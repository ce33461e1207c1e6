"""Polling for tests that wait for another thread or process."""

import time


def wait_until(condition, timeout_seconds=60, process_events=None):
    """Poll `condition` until it returns a true value, and return that value. Fail after `timeout_seconds`.

    `process_events`, if given, is called before each poll, to run the caller's event loop.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        if process_events is not None:
            process_events()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"condition still false after {timeout_seconds} s"
        time.sleep(0.005)
