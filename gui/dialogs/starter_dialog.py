"""The dialog that selects the words for zero-shot prediction."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen
from PySide6.QtWidgets import QAbstractItemView, QLineEdit, QWidget

from engine.types.vocabulary import normalize_word, parse_keyword_input
from gui.controllers.session import Session
from gui.dialogs.dialog import Dialog
from gui.theme.icons import draw_icon
from gui.theme.text import ElidedLabel, create_label, draw_text, format_count
from gui.theme.theme import get_theme, with_opacity
from gui.widgets.controls import create_button, create_column, create_row, create_text_button
from gui.widgets.gallery import Gallery
from gui.widgets.thumbnails import draw_image, fit_rect, get_thumbnail

_INSTRUCTIONS = (
    "These words seem to fit your photos. Tick those you want. They are looked for by their meaning, "
    "and become keywords only where you accept them."
)


class StarterDialog(Dialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Choose Words")
        self._session, state = session, session.state
        assert state.dataset
        dataset_words = state.dataset.words
        known_words = {
            normalize_word(word.partition(":")[0]) for word in (*dataset_words, *state.word_counts)
        }
        self._example_photos = {
            proposal.word: state.get_photo(proposal.example_index) for proposal in state.starter_words
        }
        self.words = [
            *dataset_words,
            *(word for word in self._example_photos if normalize_word(word) not in known_words),
        ]
        self.checked_words = set(dataset_words if dataset_words or state.dataset.training else self.words)
        self._line_height = self.fontMetrics().height() + 4
        self.gallery = Gallery(
            "Words",
            self._draw_tile,
            lambda width: round(width * 0.66) + self._line_height,
            min_tile_width=124,
        )
        self.gallery.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.gallery.set_names(self.words, "No common word fits these photos. Type your own below.")
        self.gallery.item_chosen.connect(
            lambda index: self._set_checked_words(self.checked_words ^ {self.words[index]})
        )
        session.thumbnails.loaded.connect(self._update_controls)
        self.word_edit = QLineEdit(placeholderText="heron, Leuchtturm, crane: the bird")
        self.word_edit.setAccessibleName("Other words")
        self.word_edit.setToolTip(
            "Any language, with commas between. A few words after a colon say what is meant."
        )
        self.word_edit.textChanged.connect(self._update_controls)
        self.count_label = ElidedLabel("muted")
        self.all_button = create_text_button("All", lambda: self._set_checked_words(set(self.words)))
        self.none_button = create_text_button("None", lambda: self._set_checked_words(set()))
        self.learn_button = create_button("Show on the Photos", self._learn_words, primary=True)
        body = create_column(
            create_row(create_label(_INSTRUCTIONS, wrap=True), self.all_button, self.none_button),
            self.gallery,
            create_row(create_label("Other words", "muted"), self.word_edit, spacing=10),
            spacing=10,
        )
        self.set_content(body, self.learn_button, note=self.count_label)
        self.resize(820, 580)
        self.word_edit.setFocus()
        self._update_controls()

    @property
    def selected_words(self) -> list[str]:
        """The checked and the typed words. A typed word replaces a checked one of the same name."""
        words = (
            *(word for word in self.words if word in self.checked_words),
            *parse_keyword_input(self.word_edit.text(), ()),
        )
        return list({normalize_word(word.partition(":")[0]): word for word in words}.values())

    def _set_checked_words(self, words: set[str]) -> None:
        self.checked_words = words
        self._update_controls()

    def _update_controls(self, *_: object) -> None:
        dataset = self._session.state.dataset
        self.count_label.set_text(format_count(len(self.selected_words), "word"))
        self.learn_button.setEnabled(bool(self.selected_words or (dataset and dataset.words)))
        self.gallery.viewport().update()

    def _learn_words(self) -> None:
        words = self.selected_words
        self.accept()
        self._session.starter_words.learn_words(words)

    def _draw_tile(self, painter: QPainter, tile_rect: QRectF, index: int) -> None:
        word, theme = self.words[index], get_theme()
        image_rect, photo = tile_rect.adjusted(0, 0, 0, -self._line_height), self._example_photos.get(word)
        thumbnail = get_thumbnail(self._session, photo) if photo else None
        draw_image(painter, image_rect, thumbnail)
        if word not in self.checked_words:
            drawn_rect = fit_rect(thumbnail, image_rect) if isinstance(thumbnail, QImage) else image_rect
            painter.fillRect(drawn_rect, with_opacity(theme.panel, 0.45))
        checkbox_rect = QRectF(
            tile_rect.left() + 2, image_rect.bottom() + 4, self._line_height - 6, self._line_height - 6
        )
        painter.setPen(QPen(QColor(theme.accent if word in self.checked_words else theme.muted), 1))
        painter.setBrush(QColor(theme.accent) if word in self.checked_words else Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(checkbox_rect, 3, 3)
        if word in self.checked_words:
            draw_icon(painter, "right", checkbox_rect, theme.panel, 2.6)
        caption_rect = QRectF(
            checkbox_rect.right() + 5,
            image_rect.bottom() + 1,
            tile_rect.width() - self._line_height,
            self._line_height,
        )
        draw_text(painter, caption_rect, word, theme.text)
