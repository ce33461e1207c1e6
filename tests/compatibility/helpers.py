"""Run commands and compare stored documents."""

import json
import subprocess
import sys
from pathlib import Path

import OpenImageIO as oiio


def run_command(*arguments, version=None):
    """Run `unwire` and return its stdout. `version` replaces the engine's version string."""
    setup = f"unwire.__version__ = {version!r}" if version else ""
    program = f"import runpy, unwire\n{setup}\nrunpy.run_module('unwire', run_name='__main__')"
    process = subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_pixels(path):
    return oiio.ImageBuf(str(path)).get_pixels()


def flatten_document(value, path=()):
    """Return the leaf values of nested dictionaries and lists, by their path of keys and indices."""
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, child in children for key, leaf in flatten_document(child, (*path, name)).items()}


def collect_key_paths(document):
    """Return every path of dictionary keys in `document`, without list indices."""
    paths = {tuple(key for key in path if isinstance(key, str)) for path in flatten_document(document)}
    return {path[: length + 1] for path in paths for length in range(len(path))}


def assert_contains_keys(actual, expected):
    assert not collect_key_paths(expected) - collect_key_paths(actual)


def assert_contains_values(actual, expected):
    expected_leaves = flatten_document(expected)
    assert {path: leaf for path, leaf in flatten_document(actual).items() if path in expected_leaves} == expected_leaves
