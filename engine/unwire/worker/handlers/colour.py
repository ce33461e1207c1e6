"""The service that translates a host's colour space."""

from unwire.client.protocol import Message
from unwire.plates import foreign_colourspace
from unwire.worker.request_context import RequestContext


def translate_colourspace(context: RequestContext, config: str, name: str) -> Message:
    """Return the engine's equivalent of `name` in the OCIO config at `config`, or None if it has none."""
    return {"colourspace": foreign_colourspace.translate_colourspace(config, name)}
