"""Settings of the attention overlay."""

from PySide6.QtWidgets import QWidget

from unwire_ui.session.session import Session
from unwire_ui.widgets.knobs import KnobFactory
from unwire_ui.widgets.pages.page import Page
from unwire_ui.widgets.style import create_label

_LAST_LAYER = "last"
_HELP_TEXT = (
    "The outline's colour is the source of the repair beside it, and each label is a tile's main donor. With the "
    "Inspect tool (D), click the repair to see what each frame supplied there.\n\nA tile is a grid of 4 x 4 windows "
    "in each donor. Redundancy-aware attention (RAA) keeps the best fraction, alpha, and drops the rest. A window "
    "has one marker for each donor, in frame order. Changing alpha here does not change the repair."
)


class AttentionPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        attention_settings, inspector = session.attention_settings, session.inspector
        knobs = KnobFactory(attention_settings.changed, inspector.changed)

        def create_toggle(text: str, tooltip: str, field: str) -> QWidget:
            return knobs.create_checkbox(
                text,
                tooltip,
                lambda: getattr(attention_settings.value, field),
                lambda value: attention_settings.set(**{field: value}),
            )

        def get_network_alpha() -> float:
            flags = [
                flag
                for tile in inspector.tiles
                for reference_flags in tile.get_kept_flags(inspector.layer, None)[1:]
                for flag in reference_flags
            ]
            return round(sum(flags) / len(flags), 2) if flags else 0.5

        def get_layer_text() -> str:
            # While a repair is pending, the layer count is unknown, so keep the selection.
            index = inspector.layer if inspector.layer_count else attention_settings.value.layer
            return _LAST_LAYER if index < 0 else str(index + 1)

        all_tiles = create_toggle("all windows", "Of every tile, not only the inspected one", "windows")
        self.add_row("show", create_toggle("sources", "Outline the repair by its source (X)", "shown"), all_tiles, None)
        kept = create_toggle("kept or dropped", "One marker for each donor", "kept")
        self.add_row("windows", kept, create_toggle("scores", "As a heat map, beside the repair", "heat"), None)
        layer = knobs.create_choice(
            "raa layer",
            "The last one decides what the blend may borrow from",
            lambda: [*map(str, range(1, inspector.layer_count + 1)), _LAST_LAYER],
            get_layer_text,
            lambda value: attention_settings.set(layer=-1 if value == _LAST_LAYER else int(value) - 1),
        )
        self.add_row("layer", layer)
        alpha = (
            "alpha",
            "The fraction of the donors' windows to keep",
            lambda: get_network_alpha() if attention_settings.value.alpha is None else attention_settings.value.alpha,
            lambda value: attention_settings.set(alpha=value),
        )
        self.add_row("alpha", knobs.create_number(*alpha, (0, 1), 0.05), knobs.create_slider(*alpha, 0, 1))
        network_alpha_toggle = knobs.create_checkbox(
            "as the network kept them",
            "Untick to try another alpha",
            lambda: attention_settings.value.alpha is None,
            lambda value: attention_settings.set(alpha=None if value else get_network_alpha()),
        )
        self.add_row("", network_alpha_toggle)
        self.form.addRow(create_label(_HELP_TEXT, "note", wrap=True))
        knobs.bind_enabled([all_tiles], lambda: attention_settings.value.shown)
