"""Dialog that selects the training examples and the use of a learned matte."""

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from unwire.shot import Wire, runs
from unwire_ui.models.messages import CANCEL, format_count
from unwire_ui.models.training_examples import TrainingExamples
from unwire_ui.session.session import Session
from unwire_ui.widgets.style import create_label

_MIN_RECOMMENDED_FRAMES = 3
_MAX_LISTED_RANGES = 8
_TRAINING_STEPS = {"default": None, "quick, for a plain object": 150, "long, for a hard one": 2400}


class SegmentationDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session, candidates: list[TrainingExamples]) -> None:
        super().__init__(parent)
        self._wires = session.document.shot.wires
        self._candidates = candidates
        self._uses: list[tuple[Wire, ...]] = []
        self.setWindowTitle("Learn matte from painted frames")
        self.source = QComboBox()
        self.use = QComboBox()
        self.note = create_label(role="note", wrap=True)
        self.source.addItems([f"{'the holdout of ' * examples.holdout}{examples.wire.name}" for examples in candidates])
        # Default to the set with more frames. On a tie prefer the holdout, because wires are normally tracked.
        self.source.setCurrentIndex(
            max(range(len(candidates)), key=lambda index: (len(candidates[index].frames), index))
        )
        self.source.currentIndexChanged.connect(self._update_uses)
        self.use.currentIndexChanged.connect(self._update_note)
        self.training = QComboBox()
        self.training.addItems(list(_TRAINING_STEPS))
        buttons = QDialogButtonBox()
        buttons.addButton(CANCEL, QDialogButtonBox.ButtonRole.RejectRole)
        buttons.addButton("Learn", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        form.addRow("learn from", self.source)
        form.addRow("use as", self.use)
        form.addRow("training", self.training)
        form.addRow(self.note)
        form.addRow(buttons)
        self._update_uses()
        self.setMinimumWidth(400)
        self.accepted.connect(
            lambda: session.segmentation_controller.learn_matte(
                self._examples, self._holdout_targets, _TRAINING_STEPS[self.training.currentText()]
            )
        )
        self.finished.connect(self.deleteLater)

    @property
    def _examples(self) -> TrainingExamples:
        return self._candidates[self.source.currentIndex()]

    @property
    def _holdout_targets(self) -> tuple[Wire, ...]:
        return self._uses[self.use.currentIndex()]

    def _update_uses(self) -> None:
        source_wire = self._examples.wire
        other_wires = tuple(wire for wire in self._wires if wire.enabled and wire.name != source_wire.name)
        uses: list[tuple[str, tuple[Wire, ...]]]
        if self._examples.holdout:
            uses = [(f"the holdout of {source_wire.name}", (source_wire,))]
            all_targets = (source_wire, *other_wires)
        else:
            uses = [("a rig to remove", ()), *((f"the holdout of {wire.name}", (wire,)) for wire in other_wires)]
            all_targets = other_wires
        if len(all_targets) > 1:
            uses.append((f"the holdout of all {len(all_targets)} wires", all_targets))
        self._uses = [holdout_targets for _, holdout_targets in uses]
        self.use.clear()
        self.use.addItems([text for text, _ in uses])

    def _update_note(self) -> None:
        frames = self._examples.frames
        range_texts = [str(run) for run in runs(self._examples.frames)]
        range_texts[_MAX_LISTED_RANGES:] = ["..."] * (len(range_texts) > _MAX_LISTED_RANGES)
        lines = [
            f"Drawn on {format_count(len(frames), 'frame')}: {', '.join(range_texts)}.",
            "Each must cover the whole object.",
            "About four, spread over the shot, do much better." * (len(frames) < _MIN_RECOMMENDED_FRAMES),
            "What you drew is kept, switched off.",
            "It replaces the current holdout matte."
            * any(wire.holdout is not None and wire.holdout.matte is not None for wire in self._holdout_targets),
        ]
        self.note.setText(" ".join(filter(None, lines)))
