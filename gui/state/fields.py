"""Typed observable fields, with batched change notification."""

from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from PySide6.QtCore import QObject

Value = TypeVar("Value")


class Field(Generic[Value]):
    """A descriptor: `state.photo_index` is the value, and `AppState.photo_index` the field to watch."""

    def __init__(self, default: Value) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: "Observable", value: Value) -> None:
        if not instance.pending.depth:
            raise AttributeError(f"Only a controller sets `{self.name}`, inside `with batch_updates(state)`.")
        if vars(instance)[self.name] is not value:
            vars(instance)[self.name] = value
            instance.pending.changed.setdefault(instance, set()).add(self)

    if TYPE_CHECKING:  # Without `__get__`, Python reads the value straight from the instance.

        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self, instance: "Observable", owner: type) -> Value: ...
        def __get__(self, instance: Any, owner: type) -> Any: ...


ChangedFields = set[Field[Any]]


class PendingChanges:
    """The nesting depth of `batch_updates`, and the fields changed in the current batch."""

    def __init__(self) -> None:
        self.depth = 0
        self.changed: dict[Observable, ChangedFields] = {}


class Observable(QObject):
    def __init__(self, pending: PendingChanges, parent: QObject) -> None:
        super().__init__(parent)
        self.pending = pending
        fields = (attribute for attribute in vars(type(self)).values() if isinstance(attribute, Field))
        vars(self).update({field.name: field.default for field in fields})

    def reset_fields(self, *fields: Field[Any]) -> None:
        """Set `fields` to their default values."""
        for field in fields:
            field.__set__(self, field.default)
