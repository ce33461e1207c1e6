"""The View menu."""

from functools import partial

from unwire_ui.models.view_settings import DIFFERENCE, MATTE, PLATE, RESULT, WIPE
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Command, Menu

EXPOSURE_RANGE = -12.0, 12.0


def build_view_menu(session: Session) -> Menu:
    view_settings, attention_settings, camera = session.view_settings, session.attention_settings, session.camera

    def create_mode_command(name: str, field: str, value: str, fallback: str, keys: str, tooltip: str = "") -> Command:
        """A second press sets `field` to `fallback`, like Nuke's channel keys."""

        def is_checked() -> bool:
            return bool(getattr(view_settings.value, field) == value)

        return Command(
            name,
            lambda: view_settings.set(**{field: fallback if is_checked() else value}),
            keys,
            "",
            tooltip,
            is_checked,
        )

    def create_toggle_command(name: str, field: str, keys: str = "", icon: str = "", tooltip: str = "") -> Command:
        return Command(
            name,
            partial(view_settings.toggle_field, field),
            keys,
            icon,
            tooltip,
            lambda: getattr(view_settings.value, field),
        )

    def adjust_exposure(stops: float) -> None:
        view_settings.set(exposure=min(max(view_settings.value.exposure + stops, EXPOSURE_RANGE[0]), EXPOSURE_RANGE[1]))

    channels = {"Red": "r", "Green": "g", "Blue": "b", "Luminance": "y"}
    return [
        [
            create_mode_command("Plate", "mode", PLATE, PLATE, "1"),
            create_mode_command("Result", "mode", RESULT, RESULT, "2"),
            create_mode_command(
                "Wipe", "mode", WIPE, RESULT, "W 3", "The plate on the left, and the result on the right."
            ),
            create_mode_command(
                "Difference", "mode", DIFFERENCE, RESULT, "4", "Amplified. It is black wherever nothing changed."
            ),
            create_mode_command(
                "Matte", "mode", MATTE, RESULT, "A 5", "What is replaced: the refined matte, less its holdouts."
            ),
            Command(
                "Flip",
                lambda: view_settings.set(mode=RESULT if view_settings.value.mode == PLATE else PLATE),
                "` Up Down",
            ),
        ],
        [
            create_toggle_command("Grain", "grain", "6", "grain", "Only the finest detail, to compare grain."),
            create_toggle_command("Matte Overlay", "matte_overlay", "M", "matte overlay", "Your matte, unrefined."),
            create_toggle_command("Refined Matte", "refined_overlay", "Shift+M", tooltip="The pixels to replace."),
            create_toggle_command("Wire Opacity", "opacity_overlay", "Shift+A", tooltip="As the refiner estimates it."),
            create_toggle_command(
                "Expected Error", "error_overlay", "C", "error", "Where the repair is likely to be visibly wrong."
            ),
            create_toggle_command("Paint Use", "paint_overlay", tooltip="The pixels that painted clean plates supply."),
            Command(
                "Attention",
                partial(attention_settings.toggle_field, "shown"),
                "X",
                "attention",
                "Which frames supplied each part of the repair.",
                lambda: attention_settings.value.shown,
            ),
            create_toggle_command("QC Heat Map", "heat", "Shift+Q", tooltip="Likely defects in the last QC run."),
            create_toggle_command("Outlines", "outlines", "Q"),
            create_toggle_command("Overscan", "overscan"),
        ],
        [create_mode_command(name, "channel", channel, "rgb", channel.upper()) for name, channel in channels.items()],
        [
            Command("Exposure Up", partial(adjust_exposure, 0.5), "."),
            Command("Exposure Down", partial(adjust_exposure, -0.5), ","),
            Command("Reset Exposure and Gamma", lambda: view_settings.set(exposure=0.0, gamma=1.0), "/"),
        ],
        [
            Command("Fit", camera.fit_to_screen, "F"),
            Command("Fill", partial(camera.fit_to_screen, fill=True), "H"),
            Command("Actual Size", partial(camera.zoom_to, 1.0), "Ctrl+1"),
            Command("Zoom In", partial(camera.zoom_step, 1), "+ ="),
            Command("Zoom Out", partial(camera.zoom_step, -1), "-"),
        ],
        [
            create_toggle_command("Pause Preview", "paused", "P", "pause", "Edit without repairing after each change."),
            Command("Reload Plate", session.reload_plate, "U", enabled=lambda: session.document.is_open),
        ],
    ]
