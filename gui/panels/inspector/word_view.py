"""One word across the dataset: its best segments, its errors and its suggestions."""

from collections.abc import Callable

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QButtonGroup, QSizePolicy, QToolButton

from gui.controllers.session import Session
from gui.panels.inspector.word_threshold import WordThresholdPanel
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.values import SegmentSelection
from gui.theme.text import ALIGN_CENTER, ElidedLabel, draw_text, format_tooltip, scale_font
from gui.theme.theme import get_theme
from gui.widgets.controls import create_button, create_column, create_row, wrap_layout
from gui.widgets.gallery import Gallery
from gui.widgets.panel import Panel
from gui.widgets.thumbnails import draw_image, get_segment_thumbnail, get_thumbnail

# The button text and tooltip of each group: all predictions, then the fields of `split_outcomes`.
_GROUPS = (
    ("best\nsegments", "The word's best segment in each photo for which it is predicted, by score."),
    ("true\npositives", "The word is predicted, and is a keyword of the photo."),
    ("false\npositives", "The word is predicted, but the photo is keyworded without it."),
    ("false\nnegatives", "The word is a keyword of the photo, but is not predicted."),
    ("to\nreview", "Suggestions: the word is predicted, and the photo is not yet keyworded for it."),
)


class WordView(Panel):
    watched_fields = (
        AppState.selected_word,
        ModelState.dataset_predictions,
        ModelState.has_all_predictions,
        ModelState.debounced_threshold,
        AppState.excluded_words,
        ModelState.space,
    )

    def __init__(self, session: Session, open_rename_dialog: Callable[[], object]) -> None:
        super().__init__(session)
        self.photo_indices: list[int] = []
        self._groups: list[list[int]] = [[] for _ in _GROUPS]
        self._best_segments: dict[int, tuple[int, int, float]] = {}  # (level, segment, score) by photo.
        self._line_height = self.fontMetrics().height()
        self.title_label = ElidedLabel(bold=True)
        self.leave_out_button = create_button(
            "Exclude",
            self._toggle_exclusion,
            "Exclude this word from the next training, or include it again.",
        )
        self.rename_button = create_button(
            "Rename…", open_rename_dialog, "Rename this word, or merge it into another (F2)."
        )
        self.kind_buttons = QButtonGroup(self)
        for index, (_, tooltip) in enumerate(_GROUPS):
            button = QToolButton()
            button.setCheckable(True)
            button.setChecked(index == 0)
            button.setToolTip(format_tooltip(tooltip))
            button.setFont(scale_font(self.font(), 0.88))
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            # With the usual padding, the five buttons would widen the inspector.
            button.setStyleSheet("QToolButton { padding-left: 0; padding-right: 0 }")
            self.kind_buttons.addButton(button, index)
        self.kind_buttons.idToggled.connect(lambda *_: self._show_group())
        self.gallery = Gallery(
            "Segments",
            self._draw_tile,
            lambda width: round((width - 8) * 0.68) + self._line_height + 8,
            min_tile_width=96,
            get_tooltip=lambda row: self.state.get_photo(self.photo_indices[row]).name,
        )
        self.gallery.item_chosen.connect(self._open_photo)
        for cache in (session.cutouts, session.thumbnails):
            cache.loaded.connect(lambda _: self.gallery.viewport().update())
        button_layout = create_row(*self.kind_buttons.buttons(), spacing=1)
        self.threshold_panel = WordThresholdPanel(session)
        self._header = wrap_layout(
            create_column(
                create_row(self.title_label, self.rename_button, self.leave_out_button),
                self.threshold_panel,
                button_layout,
                margins=(10, 6, 8, 0),
                spacing=4,
            )
        )
        self.setLayout(create_column(self._header, create_row(self.gallery, margins=(6, 0, 0, 0)), spacing=4))

    def refresh_view(self, changed: ChangedFields) -> None:
        state, word, predictions = self.state, self.state.selected_word, self.model.dataset_predictions
        self._header.setVisible(bool(word))
        self._groups, self._best_segments = [[] for _ in _GROUPS], {}
        if word:
            self.title_label.set_text(
                f"“{word}” in all photos" if self.model.has_all_predictions else f"“{word}” so far"
            )
            self.leave_out_button.setText("Include" if word in state.excluded_words else "Exclude")
            if changed & {AppState.selected_word, ModelState.space}:
                self.session.batch_prediction.request_predictions()
        if word and predictions:
            self._best_segments = predictions.find_predicted_photos(word, self.model.threshold)
            self._groups = [
                list(self._best_segments),
                *predictions.split_outcomes(word, self.model.threshold),
            ]
        for button, (name, _), group in zip(self.kind_buttons.buttons(), _GROUPS, self._groups, strict=True):
            button.setText(f"{len(group):,}\n{name}" if predictions else f"–\n{name}")
        self._show_group()

    def _show_group(self) -> None:
        state, indices = self.state, self._groups[self.kind_buttons.checkedId()]
        placeholder_text = "None at this threshold."
        if not state.selected_word:
            placeholder_text = "Choose a word to see its best segments and its errors."
        elif not self.model.dataset_predictions:
            placeholder_text = "Shown once all photos are labelled."
        if indices != self.photo_indices or not indices:
            self.photo_indices = indices
            photos = self.model.dataset_predictions.photos if self.model.dataset_predictions else ()
            self.gallery.set_names([photos[index].name for index in indices], placeholder_text)
        self.gallery.viewport().update()

    def _draw_tile(self, painter: QPainter, tile_rect: QRectF, row: int) -> None:
        photo, best_segment = (
            self.state.get_photo(self.photo_indices[row]),
            self._best_segments.get(self.photo_indices[row]),
        )
        thumbnail = (
            get_segment_thumbnail(self.session, photo, *best_segment[:2])
            if best_segment
            else get_thumbnail(self.session, photo)
        )
        painter.setFont(scale_font(self.font(), 0.85))
        draw_image(painter, tile_rect.adjusted(0, 0, 0, -self._line_height), thumbnail)
        caption_rect = tile_rect.adjusted(0, tile_rect.height() - self._line_height + 2, 0, 1)
        draw_text(
            painter,
            caption_rect,
            f"{best_segment[2]:.2f}" if best_segment else "missed",
            get_theme().muted,
            ALIGN_CENTER,
        )

    def _open_photo(self, row: int) -> None:
        best_segment = self._best_segments.get(self.photo_indices[row])
        self.session.browser.visit_photo(
            self.photo_indices[row],
            SegmentSelection(*best_segment[:2], self.state.selected_word) if best_segment else None,
        )

    def _toggle_exclusion(self) -> None:
        if word := self.state.selected_word:
            review = self.session.review
            (review.restore_word if word in self.state.excluded_words else review.exclude_word)(word)
