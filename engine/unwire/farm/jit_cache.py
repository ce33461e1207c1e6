"""A node-local cache of compiled code, so that only a node's first task compiles, even with a read-only install."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import unwire

_LOCK_TIMEOUT_SECONDS = 60


def use_local_cache() -> None:
    """Call this before importing the engine. The node's Numba cache starts as a copy of the installation's.

    Numba ignores the cache of a read-only installation, and nodes with different CPUs must not write a shared one.
    """
    if "numba" in sys.modules:
        return
    with contextlib.suppress(OSError):
        directory = _create_private_directory()
        _redirect_bytecode_cache(directory / "python")
        if "NUMBA_CACHE_DIR" not in os.environ:
            _redirect_kernel_cache(directory)


def _redirect_bytecode_cache(cache: Path) -> None:
    """Cache bytecode in `cache` if the installation has none, which means that it is read-only (uv writes none)."""
    bytecode_path = unwire.__spec__ and unwire.__spec__.cached
    if bytecode_path and not sys.dont_write_bytecode and not Path(bytecode_path).exists():
        sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = str(cache)


def _redirect_kernel_cache(directory: Path) -> None:
    cached_files = sorted(Path(unwire.__file__).absolute().parent.rglob("__pycache__/*.nb[ic]"))
    # Numba does not detect a change to a kernel that another file calls, so each release gets a new cache.
    cache_key = [unwire.__version__, *((str(file), file.stat().st_mtime_ns) for file in cached_files)]
    cache = directory / hashlib.sha256(repr(cache_key).encode()).hexdigest()[:16]
    if not cache.is_dir():
        _populate_cache(cache, cached_files)
    os.environ["NUMBA_CACHE_DIR"] = str(cache)
    if os.name == "posix":
        _install_node_lock(os.open(cache, os.O_RDONLY))


def _install_node_lock(descriptor: int) -> None:
    """Extend Numba's compiler lock, which covers cache lookup, compilation and saving, to all processes on the node.

    Otherwise concurrent tasks each compile everything, and can store a kernel's code under the wrong signature.
    """
    import fcntl

    from numba.core import event

    def acquire_lock() -> bool:
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                time.sleep(0.005)
            except OSError:
                break
        return False

    class CompilerLockListener(event.Listener):  # type: ignore[misc]
        thread_lock = threading.RLock()
        depth = 0
        use_file_lock = True

        def on_start(self, _: object) -> None:
            self.thread_lock.acquire()
            self.depth += 1
            if self.depth == 1:
                # After one timeout, stop locking: a suspended task must not block the others indefinitely.
                self.use_file_lock = self.use_file_lock and acquire_lock()

        def on_end(self, _: object) -> None:
            self.depth -= 1
            if self.use_file_lock and not self.depth:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            self.thread_lock.release()

    event.register("numba:compiler_lock", CompilerLockListener())


def _create_private_directory() -> Path:
    user_id = os.getuid() if hasattr(os, "getuid") else None
    directory = Path(tempfile.gettempdir(), f"unwire-compiled-{user_id or 0}")
    directory.mkdir(0o700, exist_ok=True)
    # Its contents are executed, so no other user may own it or have access to it.
    if user_id is not None and ((status := directory.lstat()).st_uid != user_id or status.st_mode & 0o077):
        raise PermissionError(directory)
    return directory


def _populate_cache(cache: Path, cached_files: list[Path]) -> None:
    staging = Path(tempfile.mkdtemp(dir=cache.parent))
    try:
        for file in cached_files:
            package = file.parents[1]
            # Numba's naming scheme for a package's cache directory.
            digest = hashlib.sha1(os.fsencode(package), usedforsecurity=False).hexdigest()
            (directory := staging / f"{package.name}_{digest}").mkdir(exist_ok=True)
            shutil.copyfile(file, directory / file.name)
        # Another task may have created the cache already.
        with contextlib.suppress(OSError):
            staging.rename(cache)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
