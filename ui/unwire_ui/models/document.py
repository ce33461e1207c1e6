"""The open shot and its undo history. Shots are immutable and share structure, so the history stores them whole."""

import itertools
from collections import deque
from pathlib import Path
from typing import NamedTuple

from unwire.shot import Element, Override, Shot, Wire
from unwire_ui.models.events import Event
from unwire_ui.models.marks import MarkLocation, Owner, Part, iter_elements

NO_SHOT = Shot(Path())
_MAX_UNDO_STEPS = 1000


class DocumentState(NamedTuple):
    """`revision` is unique to `shot`, so it can be an image cache key.

    `mark` is the active mark. If it is a wire's, `selected` names that wire; otherwise its override is selected.
    """

    shot: Shot
    revision: int
    label: str = ""
    selected: str | None = None
    mark: MarkLocation | None = None

    def with_selection(self, selection: str | MarkLocation) -> "DocumentState":
        """`selection` is a wire's name or a mark."""
        mark = MarkLocation(selection) if isinstance(selection, str) else selection
        return self._replace(selected=None if mark.part is Part.REGION else mark.owner, mark=mark)


class Document:
    """`path` is None until a shot created from a plate is saved."""

    def __init__(self) -> None:
        self.changed: Event[[]] = Event()
        self._revisions = itertools.count()
        self.reset(NO_SHOT, None)

    def reset(self, shot: Shot, path: Path | None) -> None:
        self.path = path
        self._saved_shot = shot
        self.state = DocumentState(shot, next(self._revisions), selected=shot.wires[0].name if shot.wires else None)
        self._undo_stack: deque[DocumentState] = deque(maxlen=_MAX_UNDO_STEPS)
        self._redo_stack: list[DocumentState] = []
        self.changed.emit()

    @property
    def shot(self) -> Shot:
        return self.state.shot

    @property
    def is_open(self) -> bool:
        return self.shot is not NO_SHOT

    @property
    def modified(self) -> bool:
        return self.shot is not self._saved_shot

    @property
    def title(self) -> str:
        return (self.path or self.shot.plate).name

    @property
    def wire(self) -> Wire | None:
        """The selected wire."""
        return self.find_wire(self.state.selected)

    def find_wire(self, name: str | None) -> Wire | None:
        return next((wire for wire in self.shot.wires if wire.name == name), None)

    @property
    def override(self) -> Override | None:
        """The selected override."""
        mark = self.state.mark
        name = mark.owner if mark and mark.part is Part.REGION else None
        return next((override for override in self.shot.overrides if override.name == name), None)

    @property
    def owner(self) -> Owner | None:
        """The selected override or wire."""
        return self.override or self.wire

    @property
    def active_mark(self) -> tuple[MarkLocation, Element] | None:
        """The owner's selected mark. By default, that is a wire's own curve or a region's only element."""
        elements = dict(iter_elements(owner)) if (owner := self.owner) else {}
        defaults = list(elements) if self.override and len(elements) == 1 else [MarkLocation(self.state.selected or "")]
        location = next((mark for mark in (self.state.mark, *defaults) if mark in elements), None)
        return None if location is None else (location, elements[location])

    def select_wire(self, name: str | None) -> None:
        self._set_state(self.state.with_selection(name) if name else self.state._replace(selected=None, mark=None))

    def select_mark(self, location: MarkLocation) -> None:
        self._set_state(self.state.with_selection(location))

    def apply_edit(self, label: str, shot: Shot, select: str | MarkLocation | None = None) -> None:
        """Replace the shot as one undo step. Do nothing if `shot` equals the current one."""
        if shot != self.shot:
            self._undo_stack.append(self.state)
            self._redo_stack.clear()
            state = self.state._replace(shot=shot, revision=next(self._revisions), label=label)
            self._set_state(state.with_selection(select) if select else state)

    def mark_saved(self, shot: Shot, path: Path) -> None:
        """Record that `shot` is saved at `path`.

        Saving is asynchronous, so `shot` may be older than the current one.
        """
        self.path = path
        self._saved_shot = shot
        self.changed.emit()

    @property
    def undo_label(self) -> str | None:
        return self.state.label if self._undo_stack else None

    @property
    def redo_label(self) -> str | None:
        return self._redo_stack[-1].label if self._redo_stack else None

    def undo(self) -> None:
        if self._undo_stack:
            self._redo_stack.append(self.state)
            self.state = self._undo_stack.pop()
            self.changed.emit()

    def redo(self) -> None:
        if self._redo_stack:
            self._undo_stack.append(self.state)
            self.state = self._redo_stack.pop()
            self.changed.emit()

    def _set_state(self, state: DocumentState) -> None:
        # Shots are compared by revision, because comparing their marks is slow.
        if state[1:] != self.state[1:]:
            self.state = state
            self.changed.emit()
