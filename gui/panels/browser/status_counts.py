"""The counts of photos by mask status, as buttons that filter the browser, and the thumbnails' badges."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QToolButton

from engine.analysis.dataset_predictions import EDITED, FINISHED, NEW, UNREVIEWED, count_statuses
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.theme.icons import draw_icon
from gui.theme.text import ALIGN_CENTER, draw_text, format_count, scale_font
from gui.theme.theme import get_theme
from gui.widgets.controls import create_icon_button, create_row
from gui.widgets.panel import Panel

_ICON_NAMES = {UNREVIEWED: "missed", EDITED: "edit", FINISHED: "right"}
_DESCRIPTIONS = {
    UNREVIEWED: "Unreviewed: the map is the model’s draft.",
    EDITED: "Edited: stored masks lie on top of the draft.",
    FINISHED: "Finished: the whole map is stored.",
    NEW: "New since this dataset was last open.",
}
_BADGE_SIZE = 16


class StatusCounts(Panel):
    watched_fields = (AppState.dataset, AppState.new_photo_indices, AppState.query)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.buttons: dict[str, QToolButton] = {}
        for status, description in _DESCRIPTIONS.items():
            button = self.buttons[status] = create_icon_button(
                _ICON_NAMES.get(status, "add"),
                partial(self._toggle_filter, status),
                f"{description} Click to list only these photos.",
            )
            button.setCheckable(True)
            button.setIconSize(QSize(12, 12))
            button.setFont(scale_font(self.font(), 0.85))
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            button.setStyleSheet("padding: 2px 0")
            button.setMinimumWidth(1)
        self.setLayout(create_row(*self.buttons.values(), None, margins=(6, 0, 4, 0), spacing=0))

    def refresh_view(self, changed: ChangedFields) -> None:
        state = self.state
        if changed - {AppState.query}:
            counts = count_statuses(state.dataset.photos if state.dataset else ())
            for status, count in (counts | {NEW: len(state.new_photo_indices)}).items():
                self.buttons[status].setText(f"{count:,}")
                self.buttons[status].setAccessibleName(format_count(count, f"{status} photo"))
            self.buttons[NEW].setVisible(bool(state.new_photo_indices))
        for status, button in self.buttons.items():
            button.setChecked(status == state.query.status)

    def _toggle_filter(self, status: str) -> None:
        query = self.state.query
        self.session.browser.set_query(replace(query, status="" if status == query.status else status))


def draw_badges(painter: QPainter, image_rect: QRectF, status: str, is_new: bool) -> None:
    """Draw the badge of `status` at the top right of `image_rect`, and "new" at the top left."""
    theme = get_theme()
    if status != UNREVIEWED:
        rect = QRectF(image_rect.right() - _BADGE_SIZE - 2, image_rect.top() + 2, _BADGE_SIZE, _BADGE_SIZE)
        _draw_badge_background(painter, rect, theme.good if status == FINISHED else theme.warning)
        draw_icon(painter, _ICON_NAMES[status], rect.adjusted(2.5, 2.5, -2.5, -2.5), theme.on_accent, 2.6)
    if is_new:
        width = painter.fontMetrics().horizontalAdvance(NEW) + 9
        rect = QRectF(image_rect.left() + 2, image_rect.top() + 2, width, _BADGE_SIZE)
        _draw_badge_background(painter, rect, theme.accent)
        draw_text(painter, rect, NEW, theme.on_accent, ALIGN_CENTER)


def _draw_badge_background(painter: QPainter, rect: QRectF, color: str) -> None:
    painter.setPen(QPen(QColor(get_theme().on_accent), 1))
    painter.setBrush(QColor(color))
    painter.drawRoundedRect(rect, _BADGE_SIZE / 2, _BADGE_SIZE / 2)
