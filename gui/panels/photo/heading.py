"""The heading above the photo views: the photo's name and status."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent

from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ALIGN_RIGHT, draw_text, format_tooltip, scale_font
from gui.theme.theme import get_theme
from gui.widgets.panel import Panel

_MIN_WIDTH_FOR_DETAILS = 260


class Heading(Panel):
    watched_fields = (
        AppState.photo_index,
        ModelState.prediction,
        AppState.dataset,
        AppState.viewport,
        AppState.tool,
        AppState.photo_error,
        ModelState.error_message,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.name = self.details = ""
        self.setFixedHeight(self.fontMetrics().height() + 14)

    def refresh_view(self, changed: ChangedFields) -> None:
        state, photo = self.state, self.state.photo
        self.name = photo.name if photo else ""
        detail_parts = []
        if photo and state.photo_index is not None:
            if photo.has_unaligned_edits:
                detail_parts.append("masks not shown: the photo was cropped or retouched since")
            if self.model.prediction and self.model.prediction.is_held_out and photo.keywords:
                suffix = "" if state.tool else ", labelled without its own keywords"
                detail_parts.append(f"training photo{suffix}")
            elif state.is_external(state.photo_index):
                detail_parts.append("from outside this dataset")
            elif photo.split == "test":
                detail_parts.append("test photo")
            if photo.is_fully_keyworded:
                detail_parts.append("fully keyworded")
            if state.viewport.zoom > 1:
                detail_parts.append(f"zoom {state.viewport.zoom:.1f}×")
            self.setToolTip(format_tooltip(f"{photo.path}\n{photo.width} × {photo.height}"))
        self.details = state.error_message or "  ·  ".join(detail_parts)
        self.setAccessibleName(self.name)
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(200, self.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        bounds = QRectF(self.rect()).adjusted(12, 4, -12, 0)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(get_theme().stage))
            painter.setFont(scale_font(self.font(), 1.08, bold=True))
            shows_details = self.details and bounds.width() > _MIN_WIDTH_FOR_DETAILS
            name_width = min(
                painter.fontMetrics().horizontalAdvance(self.name) + 2,
                bounds.width() * (0.6 if shows_details else 1),
            )
            name_rect = QRectF(bounds.left(), bounds.top(), name_width, bounds.height())
            draw_text(painter, name_rect, self.name, get_theme().text, elide=Qt.TextElideMode.ElideMiddle)
            painter.setFont(self.font())
            color = get_theme().bad if self.state.error_message else get_theme().muted
            if shows_details:
                draw_text(
                    painter, bounds.adjusted(name_width + 16, 0, 0, 0), self.details, color, ALIGN_RIGHT
                )
