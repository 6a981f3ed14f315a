"""The thumbnail gallery of the listed photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QItemSelection, QItemSelectionModel, QRectF, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QAbstractItemView

from engine.analysis.dataset_predictions import NEW, get_status
from gui.controllers.session import Session
from gui.panels.browser.filters import FilterPanel
from gui.panels.browser.status_counts import StatusCounts, draw_badges
from gui.panels.browser.thumbnail_masks import ThumbnailMasks
from gui.panels.browser.trees import TreePanel
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ALIGN_CENTER, ElidedLabel, draw_text, format_count, scale_font
from gui.theme.theme import get_theme
from gui.widgets.controls import (
    create_column,
    create_icon_button,
    create_row,
    create_text_button,
    wrap_layout,
)
from gui.widgets.gallery import Gallery
from gui.widgets.panel import Panel
from gui.widgets.thumbnails import draw_image, fit_rect, get_match_thumbnail

_LEARN_TOOLTIP = "Add this phrase to the vocabulary, to be predicted and located in every photo."


class PhotoBrowser(Panel):
    watched_fields = (
        AppState.listed_indices,
        AppState.photo_index,
        AppState.selected_indices,
        AppState.dataset,
        ModelState.dataset_predictions,
        AppState.query,
        AppState.photo_subset,
        AppState.search_results,
        AppState.new_photo_indices,
        AppState.overlay,
        AppState.source,
    )

    def __init__(self, session: Session, show_skipped: Callable[[], object]) -> None:
        super().__init__(session)
        self._is_updating = False
        self._gallery_indices: Sequence[int] = ()  # The photo index of each row of `gallery`.
        self._caption_font = scale_font(self.font(), 0.85)
        self._text_height = self.fontMetrics().height()
        self.filters = FilterPanel(session)
        self.trees = TreePanel(session)
        self.trees.hide()
        self.filters.more_button.toggled.connect(self.trees.setVisible)
        self.gallery = Gallery(
            "Photos",
            self._draw_tile,
            lambda width: round((width - 8) * 0.7) + self._text_height + 8,
            min_tile_width=74,
            get_tooltip=self._get_tooltip,
        )
        self.gallery.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.gallery.selectionModel().currentChanged.connect(self._on_selection_changed)
        self.gallery.selectionModel().selectionChanged.connect(self._on_selection_changed)
        self.filters.search_edit.returnPressed.connect(self.gallery.setFocus)
        session.thumbnails.loaded.connect(lambda _: self.gallery.viewport().update())
        self.thumbnail_masks = ThumbnailMasks(session, self)
        self.thumbnail_masks.changed.connect(self.gallery.viewport().update)
        self.masks_button = create_icon_button(
            "fused", self.toggle_masks, "Show masks on the thumbnails (Ctrl+M)"
        )
        self.masks_button.setCheckable(True)
        self.status_counts = StatusCounts(session)
        self.count_label = ElidedLabel("muted", scale=0.92)
        self.skipped_button = create_icon_button(
            "scarce", show_skipped, "Some files were skipped. See which, and why."
        )
        self.skipped_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.skipped_button.setFont(self.count_label.font())
        footer = create_row(
            self.count_label, self.skipped_button, self.masks_button, spacing=2, margins=(10, 2, 4, 4)
        )
        self.subset_label = ElidedLabel(scale=0.92)
        self.list_all_button = create_icon_button("wrong", session.browser.list_all, "List all photos again")
        self.learn_button = create_text_button(
            "Make it a word", session.starter_words.learn_phrase, _LEARN_TOOLTIP
        )
        self._subset_bar = wrap_layout(
            create_column(
                create_row(self.subset_label, self.list_all_button),
                self.learn_button,
                margins=(10, 2, 6, 2),
                spacing=0,
            )
        )
        self._subset_bar.setObjectName("notice")
        self.setLayout(
            create_column(
                self.filters,
                self.trees,
                self._subset_bar,
                create_row(self.gallery, margins=(5, 0, 0, 0)),
                self.status_counts,
                footer,
                spacing=2,
            )
        )
        self.setMinimumWidth(170)

    def toggle_masks(self) -> None:
        overlay = self.state.overlay
        self.session.view.set_overlay(replace(overlay, thumbnail_masks=not overlay.thumbnail_masks))

    def refresh_view(self, changed: ChangedFields) -> None:
        state = self.state
        self.masks_button.setChecked(state.overlay.thumbnail_masks)
        photo_count = len(state.dataset.photos) + len(state.external_photos) if state.dataset else 0
        text = format_count(photo_count, "photo")
        if len(state.selected_indices) > 1:
            text = f"{len(state.selected_indices):,} of {len(state.listed_indices):,} selected"
        elif len(state.listed_indices) != photo_count:
            text = f"{len(state.listed_indices):,} of {text}"
        self.count_label.set_text(text)
        self._subset_bar.setVisible(bool(state.photo_subset))
        self.subset_label.set_text(state.photo_subset.title if state.photo_subset else "")
        self.learn_button.setVisible(bool(state.search_results and state.search_results.phrase))
        if AppState.dataset in changed:
            skipped_count = len(state.dataset.skipped) if state.dataset else 0
            self.skipped_button.setText(f"{skipped_count:,} skipped")
            self.skipped_button.setVisible(bool(skipped_count))
        if changed & {
            ModelState.dataset_predictions,
            AppState.query,
            AppState.dataset,
            AppState.search_results,
        }:
            is_prediction_pending = state.query.word and not self.model.dataset_predictions
            self.gallery.placeholder_text = (
                "Labelling all photos…" if is_prediction_pending else "No photo matches."
            )
            if state.query.text and not is_prediction_pending:
                self.gallery.placeholder_text += " Enter searches by meaning."
        if changed - {AppState.photo_index, AppState.selected_indices}:
            self.gallery.viewport().update()
        if not self._is_updating:
            self._is_updating = True
            if AppState.listed_indices in changed:
                is_review = AppState.dataset in changed and not changed & {
                    AppState.source,
                    AppState.photo_index,
                }
                self._show_listing(keeps_scroll_position=is_review)
            elif changed & {AppState.photo_index, AppState.selected_indices}:
                self._show_selection()
            self._is_updating = False

    def _show_listing(self, *, keeps_scroll_position: bool) -> None:
        """Fill the gallery. With `keeps_scroll_position`, the current or first visible tile does not move."""
        state, gallery = self.state, self.gallery
        visible_rows = gallery.get_visible_rows() if keeps_scroll_position else ()
        tile_tops = {self._gallery_indices[row]: gallery.get_tile_top(row) for row in visible_rows}
        self._gallery_indices = listing = state.listed_indices
        photos = (*state.dataset.photos, *state.external_photos) if state.dataset else ()
        gallery.set_names([photos[index].name for index in listing], gallery.placeholder_text)
        self._show_selection()
        for index in sorted(tile_tops, key=lambda index: index != state.photo_index):
            if index in listing:
                gallery.scroll_tile_to(listing.index(index), tile_tops[index])
                break

    def _show_selection(self) -> None:
        """Copy the state's selection to the gallery, as one range for each run of consecutive rows."""
        state, gallery, current_row = self.state, self.gallery, self.session.browser.get_current_row()
        rows = np.array([] if current_row is None else [current_row], int)
        if len(state.selected_indices) != 1 or state.selected_indices[0] != state.photo_index:
            rows = np.flatnonzero(np.isin(state.listed_indices, state.selected_indices))
        selection = QItemSelection()
        for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else ():
            selection.select(gallery.get_model_index(int(run[0])), gallery.get_model_index(int(run[-1])))
        flag = QItemSelectionModel.SelectionFlag
        gallery.selectionModel().select(selection, flag.ClearAndSelect)
        if current_row is not None:
            gallery.selectionModel().setCurrentIndex(gallery.get_model_index(current_row), flag.NoUpdate)

    def _on_selection_changed(self) -> None:
        if self._is_updating:
            return
        listed_indices, current_row = self.state.listed_indices, self.gallery.currentIndex().row()
        selection = self.gallery.selectionModel().selection()
        ranges = map(selection.at, range(selection.count()))
        selected_indices = [
            index
            for row_range in ranges
            for index in listed_indices[row_range.top() : row_range.bottom() + 1]
        ]
        self._is_updating = True
        # On receiving the focus, Qt makes the first tile current without selecting it.
        if selected_indices and current_row >= 0:
            self.session.browser.go_to_photo(listed_indices[current_row])
        self.session.browser.select_photos(selected_indices)
        self._is_updating = False

    def _draw_tile(self, painter: QPainter, tile_rect: QRectF, row: int) -> None:
        state, index = self.state, self.state.listed_indices[row]
        photo, thumbnail = state.get_photo(index), get_match_thumbnail(self.session, index)
        painter.setFont(self._caption_font)
        image_rect = tile_rect.adjusted(0, 0, 0, -self._text_height)
        draw_image(painter, image_rect, thumbnail)
        if isinstance(thumbnail, QImage):
            image_rect = fit_rect(thumbnail, image_rect)
            if state.overlay.thumbnail_masks and (mask_image := self.thumbnail_masks.get_image(photo)):
                draw_image(painter, image_rect, mask_image)
        draw_badges(painter, image_rect, get_status(photo), index in state.new_photo_indices)
        caption_rect = tile_rect.adjusted(0, tile_rect.height() - self._text_height + 2, 0, 1)
        file_name = photo.name.rpartition("/")[2]
        draw_text(
            painter,
            caption_rect,
            file_name.rpartition(".")[0] or file_name,
            get_theme().muted,
            ALIGN_CENTER,
            Qt.TextElideMode.ElideMiddle,
        )

    def _get_tooltip(self, row: int) -> str:
        index = self.state.listed_indices[row]
        photo, new_suffix = self.state.get_photo(index), f", {NEW}" * (index in self.state.new_photo_indices)
        return f"{photo.name} ({get_status(photo)}{new_suffix})\n{', '.join(photo.keywords) or 'No keywords'}"
