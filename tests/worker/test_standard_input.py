"""On Windows, loading OpenBLAS blocks while a read of descriptor 0 is pending, so the worker must read another one."""

import os
import queue
import sys
from pathlib import Path

import pytest

from unwire.client import Engine, Worker
from unwire.shot import Shot


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_worker_reads_requests_from_a_private_descriptor():
    replies = queue.Queue()
    worker = Worker(Engine(device="cpu"), replies.put, replies.put)
    try:
        worker.send({"id": 0, "do": "unknown"}, Shot(Path("plate.####.exr")))
        assert "unknown service" in replies.get(timeout=120)["error"]
        assert Path(f"/proc/{worker.pid}/fd/0").readlink() == Path(os.devnull)
    finally:
        worker.close()
        worker.wait()
