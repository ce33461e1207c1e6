"""Finds the engine's name for the colour space of a Read."""

from __future__ import annotations

import re

from unwire.shot import Shot
from unwire_nuke import staleness
from unwire_nuke.task_runner import TaskRunner

# Nuke's built-in transfer curves by engine family. The engine needs only the family.
_FAMILIES = {
    "linear": "linear",
    "sRGB": r"sRGBf?|rec709|Gamma[\d.]+|BT1886",
    "log": r"Cineon|Panalog|REDLog|ViperLog|AlexaV3LogC|ARRILogC4|PLogLin|SLog\d?|CLog|Log3G1[02]|Protune",
}


def translate_colourspace(runner: TaskRunner, shot: Shot, name: str) -> str | None:
    """Return the engine's equivalent of Nuke's colour space `name`, or None if it has none.

    Nuke's name is never passed on unchecked: a role, in particular, has another meaning in the engine's config.
    """
    config = runner.call_host(lambda: staleness.get_ocio_config() if staleness.uses_ocio() else None)
    if config is None:
        return next((family for family, regex in _FAMILIES.items() if re.fullmatch(regex, name)), None)
    reply = runner.call_service("Reading the colour config", "translate colourspace", shot, config=config, name=name)
    return reply["colourspace"]
