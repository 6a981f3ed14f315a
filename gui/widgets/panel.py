"""The base class of the widgets that display application state."""

from typing import Any, ClassVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from gui.controllers.session import Session
from gui.state.fields import ChangedFields, Field
from gui.state.model_state import ModelState


class Panel(QWidget):
    """Refreshes when one of `watched_fields` changes. While hidden, it defers the refresh until shown."""

    watched_fields: ClassVar[tuple[Field[Any], ...]] = ()

    def __init__(self, session: Session, model: ModelState | None = None) -> None:
        """Display `model`, or by default the main model's state."""
        super().__init__()
        self.session, self.state, self.model = session, session.state, model or session.state.main_model
        self._pending_fields = set(self.watched_fields)
        self.model.changed.connect(self._on_fields_changed)

    def refresh_view(self, changed: ChangedFields) -> None:
        self.update()

    def set_style_name(self, name: str) -> None:
        """Apply the style sheet's `#name` rule, including its background."""
        self.setObjectName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)

    def showEvent(self, event: QShowEvent) -> None:
        self._on_fields_changed(set())

    def _on_fields_changed(self, changed: ChangedFields) -> None:
        self._pending_fields |= changed.intersection(self.watched_fields)
        if self._pending_fields and self.isVisible():
            changed, self._pending_fields = self._pending_fields, set()
            self.refresh_view(changed)
