"""The wires that Find Wires proposes, until the user accepts or rejects them."""

from collections.abc import Sequence
from typing import NamedTuple

from unwire.shot import Spline, Wire
from unwire_ui.models import marks
from unwire_ui.models.document import Document
from unwire_ui.models.events import Event


class Proposal(NamedTuple):
    """`score` is from 0 to 1, and `frame` is that of the wire's key."""

    wire: Wire
    score: float
    is_confident: bool
    reason: str
    frame: int

    @property
    def spline(self) -> Spline:
        assert isinstance(self.wire.source, Spline)
        return self.wire.source


class Proposals:
    """`pending` are ranked, and are not in the shot. Undoing an acceptance therefore makes a proposal pending again."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._proposals: list[Proposal] = []
        self._selected_index = 0
        self._revision = -1
        self.pending: list[Proposal] = []
        self.changed: Event[[]] = Event()
        document.changed.connect(self._on_edit)

    @property
    def selected(self) -> Proposal | None:
        """After a proposal is accepted or rejected, the next one is selected."""
        return self.pending[min(self._selected_index, len(self.pending) - 1)] if self.pending else None

    def set_proposals(self, proposals: Sequence[Proposal]) -> None:
        self._proposals = list(proposals)
        self._selected_index = 0
        self._update_pending()

    def select_index(self, index: int) -> None:
        self._selected_index = index
        self.changed.emit()

    def reject_proposals(self, rejected: Sequence[Proposal]) -> None:
        rejected_ids = set(map(id, rejected))
        self._proposals = [proposal for proposal in self._proposals if id(proposal) not in rejected_ids]
        self._update_pending()

    def _on_edit(self) -> None:
        if self._proposals and self._revision != self._document.state.revision:
            self._update_pending()

    def _update_pending(self) -> None:
        shot = self._document.shot
        self._revision = self._document.state.revision
        self.pending = [proposal for proposal in self._proposals if not marks.find_edited_curves(shot, proposal.spline)]
        self.changed.emit()
