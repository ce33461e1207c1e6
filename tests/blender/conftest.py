"""Real Blenders with the add-on installed from its zip.

$UNWIRE_BLENDERS is a PATH-style list. Each entry is a Python that has `bpy`, or a `blender` program.
All tests run in the first entry, and those marked `every_blender` also run in the others.
"""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.shots import assert_cli_succeeds

BLENDERS = list(filter(None, os.environ.get("UNWIRE_BLENDERS", "").split(os.pathsep)))
DRIVER_SCRIPT = Path(__file__).with_name("driver.py")
REPLY = "reply: "


def pytest_configure(config):
    config.addinivalue_line("markers", "every_blender: reaches code that differs between versions of Blender")


def pytest_generate_tests(metafunc):
    if "program" in metafunc.fixturenames:
        programs = BLENDERS if metafunc.definition.get_closest_marker("every_blender") else BLENDERS[:1]
        ids = [Path(program).parents[1].name for program in programs] or None
        metafunc.parametrize("program", programs or [None], ids=ids)


class Blender:
    """A Blender process. Calling it runs code in the namespace of driver.py and returns the last expression."""

    def __init__(self, program, home):
        self.program = program
        options = ["-b", "--factory-startup", "--python"] if Path(program).name.startswith("blender") else ["-P"]
        environment = {name: value for name, value in os.environ.items() if name not in ("OCIO", "UNWIRE_PYTHON")}
        home.mkdir(exist_ok=True)
        environment |= dict.fromkeys(("BLENDER_USER_RESOURCES", "HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(home))
        environment["TMPDIR"] = str(home)
        self.process = subprocess.Popen(
            [program, *options, DRIVER_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=home,
            encoding="utf-8",
        )

    def __call__(self, code, **variables):
        print(json.dumps([textwrap.dedent(code), variables], default=str), file=self.process.stdin, flush=True)
        self.output = ""
        for line in self.process.stdout:
            if line.startswith(REPLY):
                # Blender prints, and then ignores, an exception in a handler or a timer.
                if "Traceback" in self.output:
                    pytest.fail(self.output)
                return json.loads(line.removeprefix(REPLY))
            self.output += line
        pytest.fail(f"Blender exited:\n{self.output}")

    def close(self):
        self.process.communicate(timeout=60)


@pytest.fixture(scope="session")
def add_on(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "unwire_blender.zip"
    assert_cli_succeeds("blender", "-o", path)
    return path


@pytest.fixture(scope="session")
def get_blender(add_on, tmp_path_factory):
    """Return a function that starts each Blender once, and installs the zip as Install from Disk does."""
    running = {}

    def start_blender(program):
        if program not in running:
            running[program] = Blender(program, tmp_path_factory.mktemp("home"))
            running[program](
                "bpy.ops.extensions.package_install_files(filepath=path, repo='user_default'); enable_add_on()",
                path=add_on,
            )
        return running[program]

    yield start_blender
    for process in running.values():
        process.close()


@pytest.fixture
def blender(program, get_blender):
    if program is None:
        pytest.skip("needs Blender; set UNWIRE_BLENDERS to a Python that has bpy")
    get_blender(program)("reset_blender()")
    return get_blender(program)


@pytest.fixture
def bare_blender(blender, tmp_path):
    """A Blender in which the add-on was never installed."""
    bare = Blender(blender.program, tmp_path / "home")
    yield bare
    bare.close()
