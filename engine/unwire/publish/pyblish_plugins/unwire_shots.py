"""pyblish plug-ins that run `unwire qc` and `unwire publish`. See docs/publish.md.

They are loaded by the host's Python, so each command runs in an engine subprocess.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyblish.api

from unwire.client import CommandTask, Engine, Message
from unwire.errors import InputError, UnwireError
from unwire.shot import SUFFIX, load

FAMILY = "unwire"
_DERIVED_DIRECTORY = "unwireDerivedPublishDir"


class CollectUnwireShots(pyblish.api.ContextPlugin):  # type: ignore[misc]
    """Creates an instance for each of the context's "unwireShots", or for its "currentFile" if that is a shot file."""

    label = "Collect Unwire shots"
    order = pyblish.api.CollectorOrder + 0.1

    def process(self, context: Any) -> None:
        current = str(context.data.get("currentFile") or "")
        for name in context.data.get("unwireShots") or ([current] if current.lower().endswith(SUFFIX) else []):
            path = Path(name).absolute()
            frames = load(path).frames
            instance = context.create_instance(path.stem, family=FAMILY, shotFile=str(path))
            frame_range = {"frameStart": frames.first, "frameEnd": frames.last}
            instance.data.update({key: frame for key, frame in frame_range.items() if frame is not None})
            if context.data.get("unwirePublishRoot"):
                instance.data["publishDir"] = str(Path(context.data["unwirePublishRoot"]) / path.stem)
                instance.data[_DERIVED_DIRECTORY] = instance.data["publishDir"]


class ValidateUnwireQC(pyblish.api.InstancePlugin):  # type: ignore[misc]
    """Runs QC. Fails if a finding blocks, unless the instance has an "acceptReason"."""

    label = "Unwire QC"
    order = pyblish.api.ValidatorOrder
    families = [FAMILY]  # noqa: RUF012 (pyblish requires a list)

    def process(self, instance: Any) -> None:
        data = instance.data
        if not data.get("publishDir"):
            raise InputError(
                'set the instance\'s "publishDir", or the context\'s "unwirePublishRoot"', data["shotFile"]
            )
        _check_publish_directory(data)
        result = [str(data["result"])] if data.get("result") else []
        reply = _run_command("qc", *_format_options(data, output="qcDir"), "--", data["shotFile"], *result)
        for finding in reply["findings"]:
            if finding["state"] != "accepted":
                self.log.warning("%s: %s", finding["state"], finding["text"])
        self.log.info("%s", reply["summary"])
        blocking = [finding["text"] for finding in reply["findings"] if finding["state"] == "block"]
        if blocking and not str(data.get("acceptReason") or "").strip():
            raise UnwireError(f"{reply['summary']}\n{blocking[0]}")


class IntegrateUnwireVersion(pyblish.api.InstancePlugin):  # type: ignore[misc]
    """Publishes the next version, and stores its directory in the instance's "publishedDir"."""

    label = "Publish Unwire version"
    order = pyblish.api.IntegratorOrder
    families = [FAMILY]  # noqa: RUF012

    def process(self, instance: Any) -> None:
        data = instance.data
        _check_publish_directory(data)
        options = _format_options(data, to="publishDir", qc="qcDir", result="result", accept="acceptReason")
        data["publishedDir"] = _run_command("publish", *options, "--", data["shotFile"])["directory"]
        self.log.info("Published %s", data["publishedDir"])


def _check_publish_directory(data: dict[str, Any]) -> None:
    """A directory derived from the shot file's name may hold the versions of another shot with that name."""
    if data.get("publishDir") != data.get(_DERIVED_DIRECTORY):
        return
    shot_file = Path(data["shotFile"])
    published_files = Path(data["publishDir"]).glob(f"v[0-9]*/*{SUFFIX}")
    latest_file = max(published_files, key=lambda path: (len(path.parent.name), path.parent.name), default=None)
    if latest_file and not _list_sequences(shot_file) & _list_sequences(latest_file):
        cause = f"{latest_file.parent} is a version of another shot with this name"
        raise InputError(f'{cause}; rename the shot file, or set the instance\'s "publishDir"', shot_file)


def _list_sequences(shot_file: Path) -> set[Path]:
    shot = load(shot_file)
    return {path.resolve() for path in (shot.plate, shot.output) if path}


def _format_options(data: dict[str, Any], **keys: str) -> list[str]:
    return [f"--{option}={data[key]}" for option, key in keys.items() if data.get(key)]


def _run_command(*arguments: str) -> Message:
    """Run an `unwire` command and return its result fields. Raise UnwireError if it fails."""
    task = CommandTask(Engine(), *arguments)
    task.wait()
    if task.status.error:
        raise UnwireError(task.status.error)
    return task.status.reply
