"""Translates a colour space of a host's OCIO config to a name that has the same meaning in the engine.

Configs give different transforms to the same name, and especially to the same role.
"""

import numpy as np
import PyOpenColorIO as ocio

from unwire.errors import InputError
from unwire.plates.colour import LINEAR, LOG, SRGB, find_encoding

_GREY_CODES = np.linspace(0.1, 0.95, 18, dtype=np.float32)[:, None].repeat(3, axis=1)
_RELATIVE_TOLERANCE = 0.02


def translate_colourspace(config_path: str, name: str) -> str | None:
    """Return a name for `find_encoding` that decodes grey as `name` does in the config at `config_path`.

    The result is never a role. It is None if the engine has no equivalent, or cannot read the config.
    """
    expected = _GREY_CODES.copy()
    try:
        config = ocio.Config.CreateFromFile(config_path)
        if not (space := config.getColorSpace(name)):
            return None
        config.getProcessor(name, ocio.ROLE_SCENE_LINEAR).getDefaultCPUProcessor().applyRGB(expected)
    except ocio.Exception, ocio.ExceptionMissingFile:
        return None
    # The colour space's own name comes first, because it also gives the viewer the primaries.
    for candidate in (space.getName(), LINEAR, SRGB, LOG):
        try:
            actual = find_encoding(candidate).to_linear(_GREY_CODES)
        except InputError:
            continue
        # Working spaces differ in their primaries, which leaves the mean of a grey almost unchanged.
        if np.allclose(actual.mean(axis=1), expected.mean(axis=1), rtol=_RELATIVE_TOLERANCE, atol=1e-4):
            return candidate
    return None
