"""What the latest edits changed in other photos. It shares the heading's row, so the views never move."""

from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import format_count
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_row, create_text_button
from gui.widgets.panel import Panel


class LearningBar(Panel):
    watched_fields = (AppState.changed_photos, AppState.has_previous_model, ModelState.study)

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.set_style_name("stage")
        self.changed_button = create_text_button(
            "", session.active_learning.show_changed_photos, "List them in the browser"
        )
        self.model_button = create_text_button(
            "",
            action_registry.make_trigger("previous_model"),
            "Switch between the models from before and after your edits to the last edited photo. "
            "Your masks are kept.",
        )
        self.check_next_button = create_text_button(
            "Check next", action_registry.make_trigger("check_next"), "Go to what most needs a check (K)"
        )
        self.setLayout(
            create_row(self.changed_button, self.model_button, self.check_next_button, margins=(0, 3, 6, 0))
        )
        self.setMinimumWidth(1)  # Its buttons must not widen the window.
        self.hide()
        self.state.watch_fields(self._update_visibility, AppState.has_previous_model, AppState.tool)

    def refresh_view(self, changed: ChangedFields) -> None:
        changed_photos = self.state.changed_photos
        self.changed_button.setVisible(bool(changed_photos))
        self.changed_button.setText(f"{format_count(len(changed_photos or ()), 'other photo')} changed")
        self.model_button.setVisible(self.state.has_previous_model)
        self.model_button.setText("Latest model" if self.state.uses_previous_model else "Previous model")

    def _update_visibility(self) -> None:
        self.setVisible(bool(self.state.tool or self.state.has_previous_model))
