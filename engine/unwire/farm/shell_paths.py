"""A path encoding whose characters are literal in sh, cmd, a batch file and OpenCue's #TOKENS#.

It is percent-encoding with + in place of %, because %2 in a batch file is the second argument.
"""

import re
from urllib.parse import quote, unquote


def encode_path(path: str) -> str:
    return quote(path, safe="/:").replace("%", "+")


def decode_path(text: str) -> str:
    return unquote(re.sub(r"\+(?=[0-9A-F]{2})", "%", text))
