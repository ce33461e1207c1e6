"""The installer's logic, with mocks. CI runs the real installation."""

import os
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numba
import pytest

from unwire.cli import compile_progress
from unwire_installer import environment as env
from unwire_installer import main, nuke_plugin, packages, wheels
from unwire_installer.platforms import MACOS_VERSION, PLATFORMS
from unwire_installer.processes import InstallError
from unwire_nuke import bundle


def write_wheel(directory, name, tag="py3-none-any", requirements=()):
    with zipfile.ZipFile(directory / f"{name}-1-{tag}.whl", "w") as archive:
        requires = "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{requires}")
        archive.writestr(f"{name}-1.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")


@pytest.fixture
def downloader(tmp_path, monkeypatch):
    """A downloader whose pip settings name only a local directory. The project's Qt needs glibc 2.34."""
    (index := tmp_path / "index").mkdir()
    write_wheel(index, "tool", requirements=["console; platform_system == 'Windows'", "driver; os_name == 'posix'"])
    write_wheel(index, "console", "py3-none-win_amd64")
    for tag in ("manylinux_2_28_x86_64", "manylinux_2_34_x86_64"):
        write_wheel(index, "driver", f"py3-none-{tag}")
    for tag in ("manylinux_2_34_x86_64", "win_amd64"):
        write_wheel(index, "qt", f"py3-none-{tag}")
    (project := tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "a"\nversion = "1"\ndependencies = ["tool"]\noptional-dependencies = {cpu = [], ui = ["qt"]}'
    )
    variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": index, "UV_NO_CACHE": "1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return wheels.Downloader(Path(sys.executable), project, env.PYTHON_VERSION)


def test_markers_are_evaluated_for_the_target_platform(downloader):
    groups = downloader.resolve_platform(PLATFORMS["windows"], [["cpu"]], qt=True)
    assert [pins for _, pins in groups] == [["console==1", "tool==1"], ["qt==1"]]
    with pytest.raises(InstallError, match="does not resolve for aarch64-apple-darwin"):
        downloader.resolve_platform(PLATFORMS["macos"], [["cpu"]], qt=False)


def test_linux_directory_suits_the_oldest_glibc_and_also_has_qt(downloader, tmp_path):
    for target, pins in downloader.resolve_platform(PLATFORMS["linux"], [["cpu"]], qt=True):
        downloader.download_pins(target, pins, tmp_path / "out")
    names = sorted(path.stem.replace("-1-py3-none", "") for path in (tmp_path / "out").iterdir())
    assert names == ["driver-manylinux_2_28_x86_64", "qt-manylinux_2_34_x86_64", "tool-any"]


def test_copied_installer_runs_without_the_checkout(tmp_path):
    wheels._copy_installer(tmp_path)
    assert "--no-ui" in subprocess.check_output([sys.executable, "-S", "install.py", "-h"], cwd=tmp_path, text=True)


def test_manual_lists_the_platforms_that_ci_resolves():
    manual = (env.SOURCE_DIRECTORY / "docs/install.md").read_text("utf-8").partition("## Platforms")[2]
    rows = dict(re.findall(r"^\| `([\w-]+)` (.*)", manual.partition("\n## ")[0], re.MULTILINE))
    assert list(rows) == list(PLATFORMS) and f"macOS {MACOS_VERSION.removesuffix('.0')}" in rows["macos"]
    for name, (engine, qt, has_cuda) in PLATFORMS.items():
        glibc_versions = re.findall(r"manylinux_2_(\d+)", engine.uv_platform + qt.uv_platform)
        assert re.findall(r"glibc 2\.(\d+)", rows[name]) == glibc_versions and rows[name].endswith("Yes |") == has_cuda


@pytest.mark.parametrize(
    ("machine_name", "glibc", "args", "offline_wheel", "has_qt"),
    [
        ("x86_64", "2.34", [], None, True),
        ("x86_64", "2.34", ["--no-ui"], None, False),
        ("x86_64", "2.28", [], None, False),
        ("aarch64", "2.34", [], None, False),
        ("AMD64", "", [], None, True),
        ("x86_64", "2.34", [], "pyside6_essentials", True),
        ("x86_64", "2.34", [], "numpy", False),
        ("x86_64", "2.28", [], "pyside6_essentials", False),
    ],
)
def test_qt_is_installed_only_where_it_has_a_wheel(
    tmp_path, monkeypatch, machine_name, glibc, args, offline_wheel, has_qt
):
    commands = []
    for name in ("unwire", offline_wheel or "other"):
        write_wheel(tmp_path, name)
    monkeypatch.setattr(platform, "machine", lambda: machine_name)
    monkeypatch.setattr(platform, "libc_ver", lambda: (glibc and "glibc", glibc))
    monkeypatch.setattr(packages, "make_environment", lambda *_: Path("python"))
    monkeypatch.setattr(packages, "command_succeeds", lambda *_: False)
    monkeypatch.setattr(packages, "build_wheel", lambda *_: Path("unwire.whl"))
    monkeypatch.setattr(packages, "run_step", lambda *command: commands.append(command))
    packages.install_packages(main.parse_arguments(args)[0], offline_wheel and tmp_path)
    assert commands[0][-1].endswith("[cpu,ui]" if has_qt else "[cpu]")


def test_compilation_is_announced_and_counted(monkeypatch, capsys):
    monkeypatch.setattr(compile_progress, "_REPORT_INTERVAL_SECONDS", 0)
    kernels = [numba.njit(lambda x: x + 1), numba.njit(lambda x: x + 2)]
    for expected_starts in (["Compiling the", "1 compiled", "2 compiled"], []):
        with compile_progress.show_compile_progress():
            assert [kernel(1) for kernel in kernels] == [2, 3]
        assert [" ".join(line.split()[:2]) for line in capsys.readouterr().out.splitlines()] == expected_starts


@pytest.mark.parametrize(
    ("driver", "offline", "device"),
    [(True, None, "cuda"), (False, None, "cpu"), (True, "onnxruntime", "cpu"), (True, "onnxruntime_gpu", "cuda")],
)
def test_cuda_requires_driver_and_wheel(tmp_path, monkeypatch, driver, offline, device):
    monkeypatch.setattr(packages, "command_succeeds", lambda *command: driver and command[0] == "nvidia-smi")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    write_wheel(tmp_path, offline or "other")
    assert packages.choose_device(offline and tmp_path) == device


def test_non_empty_directory_is_rejected_as_environment(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InstallError, match="contains other files"):
        env.make_environment(tmp_path)


def write_fake_python(path, version, makes_environments=True):
    """Write a script that prints `version`. If that is empty, it fails like a shim for an inactive Python."""
    path.parent.mkdir(parents=True, exist_ok=True)
    venv = int(not makes_environments)
    path.write_text(
        f'#!/bin/sh\ncase "$2" in *ensurepip*) exit {venv};; esac\necho {version}\nexit {int(not version)}\n'
    )
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A fake machine whose only Python is 3.15."""
    if os.name == "nt":
        pytest.skip("its Pythons are shell scripts")
    monkeypatch.setattr(sys, "executable", write_fake_python(tmp_path / "bin/python3", "3.15"))
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name) for name in ("shims", "bin", "other bin")))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    return tmp_path


@pytest.mark.parametrize("location", ["bin/python3.14", "other bin/python3", "pyenv/versions/3.14.2/bin/python"])
def test_find_python_skips_unsuitable_interpreters(machine, location):
    write_fake_python(machine / "shims/python3.14", "")
    write_fake_python(machine / "shims/python3", "3.14t")
    expected = write_fake_python(machine / location, "3.14")
    assert env.find_python("3.14") == expected


def test_missing_python_error_names_what_to_install(machine):
    with pytest.raises(InstallError, match=r"(?s)needs Python 3\.14, and found none.*python\.org"):
        env.make_environment(machine / "env")
    write_fake_python(machine / "bin/python3.14", "3.14", makes_environments=False)
    with pytest.raises(InstallError, match=r"python3\.14-venv"):
        env.make_environment(machine / "env")
    assert not (machine / "env").exists()


def test_default_python_matches_python_version_file(capsys):
    assert (env.SOURCE_DIRECTORY / ".python-version").read_text().strip() == main.parse_arguments(["wheels"])[0].python
    with pytest.raises(SystemExit):
        main.parse_arguments(["wheels", "--python", "3.11"])
    assert "needs Python 3.14 or a later one, not 3.11" in capsys.readouterr().err


def make_old_environment(directory, *requested, actual_version="3.11"):
    """Create an environment as `install.py --train` of 0.1.0 did."""
    write_fake_python(directory / "bin/python", actual_version)
    (directory / "pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.11.7\n")
    for name in ("pip", "unwire", "torch", *requested):
        (record := directory / f"lib/python3.11/site-packages/{name}-1.dist-info").mkdir(parents=True)
        (record / ("METADATA" if name == "torch" else "REQUESTED")).touch()
    return directory


@pytest.fixture
def upgrade(machine, monkeypatch):
    """Return a function that installs with a fake pip, which records its extras and then raises any `error`."""
    write_fake_python(machine / "bin/python3.14", "3.14")
    monkeypatch.setattr(env, "DEFAULT_ENVIRONMENT", machine / ".venv")

    def run(environment, error=None):
        def install_packages(options, wheel_directory):
            write_fake_python(environment / "bin/python", "3.14")
            (environment / "pyvenv.cfg").write_text("version = 3.14.0\n")
            (environment / "extras").write_text(",".join(packages.list_extras("cpu", options)))
            if error:
                raise error

        monkeypatch.setattr(packages, "install_packages", install_packages)
        packages.install_engine(main.parse_arguments(["--env", str(environment)])[0])

    return run


@pytest.mark.parametrize("actual_version", ["3.11", "", "3.14"], ids=["unchanged", "Python removed", "Python upgraded"])
def test_outdated_environment_is_backed_up_and_replaced_once(machine, upgrade, capsys, actual_version):
    environment = make_old_environment(machine / ".venv", "ipython", actual_version=actual_version)
    upgrade(environment)
    assert (environment / "extras").read_text() == "cpu,train" and not (environment / "lib").exists()
    assert "also has ipython" in capsys.readouterr().out
    upgrade(environment)
    assert [path.name for path in machine.glob(".venv-*")] == [".venv-old"]
    assert "ipython" in env.list_packages(machine / ".venv-old", "REQUESTED")


def test_failed_upgrade_restores_environment(machine, upgrade):
    dedicated = make_old_environment(machine / "ours")
    shared = make_old_environment(machine / "studio", "ipython")
    before = snapshot_files(machine)
    for error in (InstallError, KeyboardInterrupt):
        with pytest.raises(error):
            upgrade(dedicated, error)
    with pytest.raises(InstallError, match=r"contains other packages \(ipython\)"):
        upgrade(shared)
    assert snapshot_files(machine) == before


@pytest.fixture
def installer(tmp_path, monkeypatch):
    """Return a function that runs install.py with a temporary home, using this environment as the engine's."""
    (home := tmp_path / "home é [1] $x").mkdir()
    monkeypatch.setattr(Path, "home", lambda: home)
    monkeypatch.setattr(main, "install_engine", lambda options: None)
    monkeypatch.setattr(main, "command_succeeds", lambda *command: True)
    monkeypatch.setattr(main, "run_step", lambda *_, **__: None)
    monkeypatch.setattr(nuke_plugin, "run_step", lambda *args: bundle.build_bundle(args[-1]))

    def run(*args):
        main.run_command([*map(str, args), "--env", str(tmp_path / "env")])

    return run


def snapshot_files(directory):
    return {
        path: (path.is_symlink(), path.lstat().st_mode, path.is_file() and (path.stat().st_ino, path.read_bytes()))
        for path in directory.rglob("*")
    }


INIT_CONTENTS = {
    "plain": b"import nuke\nnuke.pluginAddPath('mine')\n",
    "CRLF": b"a = 1\r\nb = 2\r\n",
    "CRLF, no final break": b"a = 1\r\nb = 2",
    "BOM": b"\xef\xbb\xbfa = 1\n",
    "only a BOM": b"\xef\xbb\xbf",
    "ends in a comment": b"if True:\n    a = 1  # mine",
    "not UTF-8": b"# coding: latin-1\na = '\xe9'\n\n\n",
    "empty": b"",
    "absent": None,
}


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("text", INIT_CONTENTS.values(), ids=INIT_CONTENTS)
def test_install_twice_then_uninstall_restores_user_files(installer, tmp_path, text, linked):
    (directory := Path.home() / ".nuke").mkdir()
    (directory / "menu.py").write_bytes(b"# \xe9\r\n")
    if linked:
        (directory / "init.py").symlink_to(tmp_path / "dotfile.py")
    if text is not None:
        (directory / "init.py").write_bytes(text)
    before = snapshot_files(tmp_path)
    installer()
    installer()
    content = (directory / "init.py").read_bytes()
    assert content.startswith(text or b"") and content.count(b'pluginAddPath("./UnwirePlugin")') == 1
    assert "pluginAddPath" in compile(content, "init.py", "exec").co_names
    assert b"\r\n" not in (text or b"") or content.count(b"\n") == content.count(b"\r\n")
    installer("uninstall")
    installer("uninstall")
    assert snapshot_files(tmp_path) == before


@pytest.mark.parametrize(("text", "expected"), [(b"a = 1", b"# top\na = 1\nb = 2"), (None, b"# top\nb = 2")])
def test_uninstall_preserves_later_edits(installer, text, expected):
    init = Path.home() / ".nuke" / "init.py"
    if text:
        init.parent.mkdir()
        init.write_bytes(text)
    installer()
    init.write_bytes(b"# top\n" + init.read_bytes() + b"b = 2")
    installer()
    installer("uninstall")
    assert init.read_bytes() == expected and list(init.parent.iterdir()) == [init]


def test_studio_install_and_uninstall_leave_home_unchanged(installer, tmp_path):
    before = snapshot_files(tmp_path)
    for args in (["test"], ["--test"], ["--no-nuke"], ["--nuke", tmp_path / "studio"]):
        installer(*args)
        assert not any(Path.home().iterdir())
    assert (tmp_path / "studio" / nuke_plugin.NUKE_PLUGIN / "init.py").is_file()
    installer("uninstall", "--nuke", tmp_path / "studio")
    assert snapshot_files(tmp_path) == before


@pytest.mark.parametrize(("text", "mode", "cause"), [(b"", 0o444, "read-only"), ("a".encode("utf-16"), 0o644, "UTF-8")])
def test_unwritable_init_is_not_modified(installer, tmp_path, capsys, text, mode, cause):
    (directory := Path.home() / ".nuke").mkdir()
    (directory / "init.py").write_bytes(text)
    (directory / "init.py").chmod(mode)
    before = snapshot_files(tmp_path)
    installer()
    assert cause in capsys.readouterr().out
    with pytest.raises(InstallError, match=cause):
        installer("--nuke", directory)
    assert snapshot_files(tmp_path) == before


def test_uninstall_removes_only_installer_created_environment(installer, tmp_path):
    (environment := tmp_path / "env").mkdir()
    installer("uninstall")
    (environment / env.OWNERSHIP_MARKER).touch()
    installer("uninstall", "--keep-env")
    assert environment.exists()
    installer("uninstall")
    assert not environment.exists()


# A minimal mock of Nuke that walks the plug-in path.
STARTUP_SCRIPT = """
import os, runpy, sys
from pathlib import Path
from unittest import mock
nuke = sys.modules["nuke"] = mock.MagicMock(GUI=True, NUKE_VERSION_MAJOR=13, EXE_PATH="/opt/Nuke/Nuke", env={})
directories = [Path(sys.argv[1])]
nuke.pluginAddPath = lambda name, **_: directories.append(directory / name) or sys.path.append(str(directory / name))
for script in ("init.py", "menu.py"):
    for directory in directories:
        if (directory / script).exists():
            runpy.run_path(str(directory / script))
from unwire_nuke import host, overlays, selftest
assert nuke.addBeforeRender.called and nuke.menu.called
assert any((path / "Unwire.gizmo").exists() for path in directories)
print(host.get_engine().python)
"""


def test_plugin_starts_in_isolation_and_locates_engine(installer, monkeypatch):
    monkeypatch.delenv("UNWIRE_PYTHON", raising=False)
    installer()
    directory = Path.home() / ".nuke"
    assert (
        subprocess.check_output([sys.executable, "-IS", "-c", STARTUP_SCRIPT, directory], text=True)
        == sys.executable + "\n"
    )
    assert not {"plates", "render", "runtime", "numpy"} & {path.name for path in directory.rglob("*")}
