"""The Why tab: the best words of the selected segment or point, and the training photos that support them."""

from dataclasses import replace

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.values import SegmentSelection
from gui.theme.text import (
    ALIGN_CENTER,
    ALIGN_RIGHT,
    ElidedLabel,
    create_label,
    draw_text,
    format_tooltip,
    scale_font,
)
from gui.theme.theme import get_theme
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_button, create_column, create_row, wrap_layout
from gui.widgets.gallery import Gallery
from gui.widgets.panel import Panel
from gui.widgets.thumbnails import draw_image, get_segment_thumbnail
from gui.workers.tasks import EvidenceSource

_BEST_WORD_COUNT = 5
_INSTRUCTIONS = (
    "Click a segment to see why it got its word, and the training photos behind it.\n\n"
    "Right-click a region to correct it, or press D to edit the masks.\n\n"
    "Click a predicted word to see its heat map.\n\n"
    "From the keyboard: S steps through the segments, and 1 to 9 choose a word."
)
_UNTRAINED_INSTRUCTIONS = "Nothing is learned yet.\n\nClick a segment and press M to find more like it."


class EvidencePanel(Panel):
    watched_fields = (
        AppState.segment_selection,
        ModelState.segmentation_method,
        ModelState.annotation,
        ModelState.fused_overlay,
        AppState.evidence,
    )

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.best_words: list[tuple[str, float]] = []
        self.sources: tuple[EvidenceSource, ...] = ()
        self._word: str | None = None
        line_height = self.fontMetrics().height()
        self.title_label, self.sources_label = ElidedLabel(bold=True), ElidedLabel(bold=True)
        self.explanation_label = ElidedLabel("muted", scale=0.92, line_count=2)
        self.accept_button = create_button("Accept", action_registry.make_trigger("accept"))
        self.correct_button = create_button(
            "Correct…",
            action_registry.make_trigger("correct"),
            "Give this region another word, and edit its mask (C)",
        )
        self.no_word_button = create_button(
            "No word", action_registry.make_trigger("no_word"), "None of your words belongs here (X)"
        )
        self._button_row = wrap_layout(
            create_row(self.accept_button, self.correct_button, self.no_word_button, margins=(6, 0, 12, 0))
        )
        self.word_gallery = Gallery("Best words", self._draw_word, lambda _: line_height + 8)
        self.word_gallery.setFixedHeight(_BEST_WORD_COUNT * (line_height + 8) + 2)
        self.word_gallery.setSelectionMode(Gallery.SelectionMode.NoSelection)
        self.word_gallery.item_chosen.connect(self._choose_word)
        self.photo_gallery = Gallery(
            "Training photos",
            self._draw_source,
            lambda _: 4 * line_height + 20,
            get_tooltip=self._get_source_tooltip,
        )
        self.photo_gallery.item_chosen.connect(self._open_source_photo)
        session.cutouts.loaded.connect(lambda _: self.photo_gallery.viewport().update())
        moved_label = create_label("Some training photos have moved.", "warning", wrap=True)
        self.moved_notice = wrap_layout(
            create_row(
                moved_label,
                create_button("Find them…", action_registry.make_trigger("locate")),
                margins=(6, 0, 8, 4),
            )
        )

        self._body = wrap_layout(
            create_column(
                create_column(self.title_label, self.explanation_label, margins=(6, 4, 6, 0), spacing=0),
                self.word_gallery,
                self._button_row,
                create_row(self.sources_label, margins=(6, 4, 6, 0)),
                self.moved_notice,
                self.photo_gallery,
                spacing=4,
            )
        )
        self._instructions_label = create_label(_INSTRUCTIONS, "muted", wrap=True)
        self._instructions_label.setAlignment(ALIGN_CENTER)
        self._instructions_label.setMargin(18)
        self.setLayout(create_column(self._body, self._instructions_label, margins=(6, 4, 0, 0), spacing=0))

    def refresh_view(self, changed: ChangedFields) -> None:
        state, selection, annotation = self.state, self.state.segment_selection, self.model.annotation
        self._body.setVisible(bool(selection) and not self.model.segmentation_method)
        self._instructions_label.setVisible(not selection or bool(self.model.segmentation_method))
        self._instructions_label.setText(
            _UNTRAINED_INSTRUCTIONS if self.model.segmentation_method else _INSTRUCTIONS
        )
        best_words, word, sources = [], state.explained_word, state.evidence or ()
        if selection and annotation:
            best_words, predicted_word = state.get_best_words(_BEST_WORD_COUNT), state.label_at_point
            self.title_label.set_text(
                "This point of the fused map"
                if selection.is_on_map
                else f"K = {selection.level}, segment {selection.segment}"
            )
            is_label_available = self.model.fused_overlay or not selection.is_on_map
            explanation = (
                f"Labelled “{predicted_word}”" if predicted_word else f"No word. {state.unlabeled_reason}"
            )
            self.explanation_label.set_text(explanation if is_label_available else "")
            self._button_row.setVisible(bool(selection.point or not selection.shows_heat_map))
            candidate_word = state.word_at_point
            self.accept_button.setEnabled(bool(selection.point))
            self.accept_button.setText("Accept" if candidate_word == predicted_word else "This word")
            self.accept_button.setToolTip(
                format_tooltip(
                    f"This region is “{candidate_word}” (A)"
                    if candidate_word
                    else "Confirm that it has no word (A)"
                )
            )
            self.sources_label.set_text(f"Training photos behind “{word}”" if word else "Training photos")
        if len(best_words) != len(self.best_words) or not best_words:
            self.word_gallery.set_names(
                [word for word, _ in best_words], "No training photo is similar enough."
            )
        if (best_words, word) != (self.best_words, self._word):
            self.best_words, self._word = best_words, word
            self.word_gallery.viewport().update()
        if sources != self.sources or AppState.evidence in changed:
            self.sources = sources
            placeholder_text = "None at this threshold." if state.evidence is not None else ""
            if word and self.model.space and word not in self.model.space.vocabulary:
                placeholder_text = "No other photo has a similar mask of this word."
            self.photo_gallery.set_names([source.evidence.name for source in sources], placeholder_text)
        self.moved_notice.setVisible(any(source.photo is None for source in sources))

    def _draw_word(self, painter: QPainter, row_rect: QRectF, row: int) -> None:
        word, score = self.best_words[row]
        painter.setFont(scale_font(self.font(), bold=word == self._word))
        name_rect = QRectF(row_rect.left() + 2, row_rect.top(), row_rect.width() * 0.38, row_rect.height())
        draw_text(painter, name_rect, word, get_theme().text)
        text = f"≈{score:.1f}" if word in self.model.zero_shot_words else f"{score:.2f}"
        draw_text(
            painter,
            row_rect,
            text,
            get_theme().text if word == self._word else get_theme().muted,
            ALIGN_RIGHT,
        )
        bar_width = row_rect.right() - name_rect.right() - self.fontMetrics().horizontalAdvance("0.00") - 18
        bar_rect = QRectF(name_rect.right() + 4, row_rect.center().y() - 4, bar_width, 8)
        painter.setPen(Qt.PenStyle.NoPen)
        for color, fraction in ((get_theme().hover, 1.0), (self.model.get_word_color(word), min(score, 1.0))):
            painter.setBrush(QColor(color))
            painter.drawRoundedRect(
                QRectF(bar_rect.left(), bar_rect.top(), bar_width * fraction, bar_rect.height()), 3, 3
            )

    def _draw_source(self, painter: QPainter, row_rect: QRectF, row: int) -> None:
        evidence, photo = self.sources[row]
        thumbnail = (
            get_segment_thumbnail(self.session, photo, evidence.level, evidence.segment)
            if photo
            else LookupError()
        )
        image_rect = QRectF(row_rect.left() + 2, row_rect.top(), row_rect.height() * 1.5, row_rect.height())
        painter.setFont(scale_font(self.font(), 0.92))
        draw_image(painter, image_rect, thumbnail)
        line_height = self.fontMetrics().height()
        line_rect = QRectF(
            image_rect.right() + 8,
            row_rect.center().y() - 2 * line_height,
            row_rect.right() - image_rect.right() - 8,
            line_height,
        )
        draw_text(painter, line_rect, evidence.name, get_theme().text, elide=Qt.TextElideMode.ElideMiddle)
        for text in (
            f"{'mask, ' if evidence.is_from_mask else ''}similarity {evidence.similarity:.2f}",
            f"{evidence.share:.0%} of the support" if evidence.share >= 0.01 else "under 1% of the support",
            ", ".join(sorted(evidence.keywords, key=lambda word: word != self._word)),
        ):
            line_rect.translate(0, line_height)
            draw_text(painter, line_rect, text, get_theme().muted)

    def _get_source_tooltip(self, row: int) -> str:
        evidence = self.sources[row].evidence
        mask_note = f"Its mask taught “{self._word}”.\n" if evidence.is_from_mask else ""
        keywords = ", ".join(evidence.keywords)
        return f"{evidence.name}\n{keywords}\n{mask_note}Click to open it. Back returns here."

    def _choose_word(self, row: int) -> None:
        if self.state.segment_selection:
            self.session.evidence.select_segment(
                replace(self.state.segment_selection, word=self.best_words[row][0])
            )

    def _open_source_photo(self, row: int) -> None:
        evidence, photo = self.sources[row]
        if photo:
            self.session.browser.open_external_photos(
                [photo], SegmentSelection(evidence.level, evidence.segment, self._word)
            )
