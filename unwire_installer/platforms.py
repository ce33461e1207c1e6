"""The supported platforms, as docs/install.md lists them, in the terms of uv and of pip."""

from __future__ import annotations

import platform
from typing import NamedTuple

MACOS_VERSION = "14.0"
_ENGINE_GLIBC = 28
_QT_GLIBC = {"x86_64": 34, "aarch64": 39}
"""The oldest minor version of glibc 2 for which PySide6 has a wheel. Rocky Linux 8 has 2.28, and 9 has 2.34."""


class Target(NamedTuple):
    uv_platform: str
    pip_tags: list[str]


class Platform(NamedTuple):
    """The oldest systems that run the engine and Qt."""

    engine: Target
    qt: Target
    has_cuda: bool


def _make_linux_target(machine: str, glibc: int) -> Target:
    tags = [f"manylinux_2_{minor}_{machine}" for minor in range(glibc, 16, -1)]
    return Target(f"{machine}-manylinux_2_{glibc}", [*tags, f"manylinux2014_{machine}"])


def _make_linux_platform(machine: str, has_cuda: bool) -> Platform:
    return Platform(
        _make_linux_target(machine, _ENGINE_GLIBC), _make_linux_target(machine, _QT_GLIBC[machine]), has_cuda
    )


_WINDOWS = Target("x86_64-pc-windows-msvc", ["win_amd64"])
_MACOS = Target("aarch64-apple-darwin", [f"macosx_{MACOS_VERSION.replace('.', '_')}_arm64"])
PLATFORMS = {
    "linux": _make_linux_platform("x86_64", has_cuda=True),
    "linux-arm": _make_linux_platform("aarch64", has_cuda=False),
    "windows": Platform(_WINDOWS, _WINDOWS, has_cuda=True),
    "macos": Platform(_MACOS, _MACOS, has_cuda=False),
}


def get_missing_qt_reason() -> str | None:
    """Return the reason that Qt has no wheel for this machine, or None if it has one."""
    library, version = platform.libc_ver()
    required = _QT_GLIBC.get(platform.machine(), 0)
    if library == "glibc" and int(version.split(".")[1]) < required:
        return f"its wheel needs glibc 2.{required}, and this system has {version}"
    return None
