"""Change notification from models to widgets."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Frozen = TypeVar("Frozen")


class Event(Generic[Arguments]):
    def __init__(self) -> None:
        self._listeners: list[Callable[Arguments, object]] = []

    def connect(self, listener: Callable[Arguments, object]) -> None:
        self._listeners.append(listener)

    def emit(self, *arguments: Arguments.args, **keyword_arguments: Arguments.kwargs) -> None:
        for listener in self._listeners:
            listener(*arguments, **keyword_arguments)


def connect_all(listener: Callable[[], object], *events: Event[[]]) -> None:
    for event in events:
        event.connect(listener)


class Observable(Generic[Frozen]):
    """Holds a frozen dataclass, and emits `changed` when it is replaced."""

    def __init__(self, value: Frozen) -> None:
        self.value = value
        self.changed: Event[[]] = Event()

    def set(self, **fields: Any) -> None:
        if (value := replace(self.value, **fields)) != self.value:  # type: ignore[type-var]
            self.value = value
            self.changed.emit()

    def toggle_field(self, field: str) -> None:
        self.set(**{field: not getattr(self.value, field)})
