"""The bar that shows notices, with a button for each of their actions."""

from functools import partial

from PySide6.QtWidgets import QLabel, QPushButton, QWidget

from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.values import Notice
from gui.theme.text import create_label
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_button, create_column, create_icon_button, create_row
from gui.widgets.messages import strip_option_hints
from gui.widgets.panel import Panel


class NoticeRow(QWidget):
    def __init__(self, notice: Notice, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__()
        self.text_label = create_label(wrap=True)
        self.text_label.setText(strip_option_hints(notice.text))
        self.buttons = [
            create_button(text, action_registry.make_trigger(run) if isinstance(run, str) else run)
            for text, run in notice.actions
        ]
        dismiss_notice = partial(session.notices.dismiss_notice, notice.topic)
        self.dismiss_button = create_icon_button("wrong", dismiss_notice, "Dismiss")
        layout = create_row(self.text_label, *self.buttons, self.dismiss_button)
        layout.setStretch(0, 1)
        self.setLayout(layout)


class NoticeBar(Panel):
    """Shows a row for every notice with an action, and for the newest without one. The newest is on top."""

    watched_fields = (AppState.notices,)

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.set_style_name("notice")
        self._action_registry = action_registry
        self.rows: list[NoticeRow] = []
        self._row_layout = create_column(margins=(12, 6, 8, 6))
        self.setLayout(self._row_layout)
        self.hide()
        self.state.watch_fields(lambda: self.setVisible(bool(self.state.notices)), AppState.notices)

    @property
    def text_label(self) -> QLabel:
        """The label of the newest notice."""
        return self.rows[0].text_label

    @property
    def buttons(self) -> list[QPushButton]:
        return [button for row in self.rows for button in row.buttons]

    def refresh_view(self, changed: ChangedFields) -> None:
        for row in self.rows:
            row.hide()
            row.deleteLater()
        notices = self.state.notices[::-1]
        plain_notice = next((notice for notice in notices if not notice.actions), None)
        self.rows = [
            NoticeRow(notice, self.session, self._action_registry)
            for notice in notices
            if notice.actions or notice is plain_notice
        ]
        for row in self.rows:
            self._row_layout.addWidget(row)
