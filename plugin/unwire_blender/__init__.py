"""The Blender compositor add-on. `unwire blender` zips it, with the engine's host-safe packages in `lib`."""

import sys
from pathlib import Path

bl_info = {
    "name": "Unwire",
    "description": "Stunt-wire removal for film plates",
    "blender": (4, 5, 0),
    "location": "Compositor > Sidebar > Unwire",
    "category": "Compositing",
}


def register() -> None:
    library = str(Path(__file__).parent / "lib")
    if library not in sys.path:
        sys.path.append(library)
    from unwire_blender import registration

    registration.register()


def unregister() -> None:
    from unwire_blender import registration

    registration.unregister()
