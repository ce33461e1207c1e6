"""The list of proposed wires."""

from PySide6.QtWidgets import QWidget

from unwire_ui.models.lifetimes import format_frames
from unwire_ui.session.session import Session
from unwire_ui.tools.drawing import DETECTED
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.pages.table import Table
from unwire_ui.widgets.style import DIM_COLOUR, create_box, create_label, format_tooltip

_BUTTON_LABELS = {
    "Accept Proposal": "Accept",
    "Reject Proposal": "Reject",
    "Accept Confident Proposals": "Accept Confident",
    "Reject All Proposals": "Reject All",
}


class ProposalList(QWidget):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__()
        finder = session.wire_finder
        self._proposals = finder.proposals
        self.table = Table("proposals", 3)
        self.table.itemPressed.connect(lambda item: finder.show_proposal(self.table.indexOfTopLevelItem(item)))
        heading = create_label("Proposed wires", "heading")
        create_box(heading, self.table, commands.create_button_row(_BUTTON_LABELS), vertical=True, container=self)
        self.setContentsMargins(0, 0, 0, 8)
        self._proposals.changed.connect(self._update_table)

    def _update_table(self) -> None:
        pending, selected = self._proposals.pending, self._proposals.selected
        rows = [
            (f"{rank}  {proposal.reason}", format_frames(proposal.wire.lifetime), f"{proposal.score:.0%}")
            for rank, proposal in enumerate(pending, 1)
        ]
        for item, proposal in zip(self.table.set_rows(rows), pending, strict=True):
            item.setToolTip(0, format_tooltip(proposal.reason))
            item.setForeground(1, DIM_COLOUR)
            item.setForeground(2, DETECTED if proposal.is_confident else DIM_COLOUR)
        self.table.select_row(next((row for row, proposal in enumerate(pending) if proposal is selected), None))
