"""Grid review of the points selected in the feature space: one decision on all of them."""

from functools import partial
from math import ceil

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent

from gui.dialogs.dialog import Dialog
from gui.dialogs.tiles import PAGE_SIZE, Tile, TileGrid, TileMark
from gui.main_window import MainWindow
from gui.rendering.overlays import load_qimage
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.theme.text import ElidedLabel, create_label, format_count
from gui.widgets.controls import create_button, create_column, create_icon_button, create_row
from gui.widgets.thumbnails import render_union_thumbnail
from gui.widgets.word_edit import WordEdit
from gui.workers.execution import Task

_INSTRUCTIONS = "Click those to leave out, or press their letters. The decision applies to every page."


class SelectionGridDialog(Dialog):
    """One tile for each photo: segments of different levels overlap, so one alone cannot be left out."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "Review the selection")
        self._session, self._state, self._tile_cache = window.session, window.state, window.session.tiles
        assert window.state.scatter
        self._scatter = scatter = window.state.scatter
        points = window.state.selected_points
        self._points_by_photo = scatter.group_by_photo(
            points[(-scatter.scores[points]).argsort(kind="stable")]
        )
        self._all_tiles = [
            Tile(index, scatter.photos[index].name, float(scatter.scores[photo_points[0]]))
            for index, photo_points in self._points_by_photo.items()
        ]
        self._page_index, self._page_count = 0, ceil(len(self._all_tiles) / PAGE_SIZE)

        self.word_edit = WordEdit(scatter.projection.labels.vocabulary)
        self.word_edit.setAccessibleName("Word")
        self.word_edit.setFixedWidth(200)
        self.word_edit.setText(scatter.find_commonest_word(points) or "")
        self.tiles = TileGrid(lambda tile: self._tile_cache.get_item(self._get_cache_key(tile)))
        self.page_label, instructions_label = create_label(role="muted"), ElidedLabel("muted")
        instructions_label.set_text(_INSTRUCTIONS)
        self.previous_button = create_icon_button("previous", partial(self._turn_page, -1), "Previous page")
        self.next_button = create_icon_button("next", partial(self._turn_page, 1), "Next page")
        self.reject_button = create_button("", partial(self._decide_points, False))
        self.assign_button = create_button("", partial(self._decide_points, True), primary=True)
        header = create_row(
            *(create_label("Word", "muted"), self.word_edit, None),
            *(self.page_label, self.previous_button, self.next_button),
            spacing=10,
        )
        body = create_column(header, self.tiles, spacing=8)
        self.set_content(body, self.reject_button, self.assign_button, note=instructions_label)
        self.resize(window.width() - 40, window.height() - 50)
        self.word_edit.textChanged.connect(self._update_controls)
        self.word_edit.entered.connect(self.tiles.setFocus)
        self.tiles.marks_changed.connect(self._update_controls)
        self._tile_cache.loaded.connect(self._on_thumbnail_loaded)
        window.state.main_model.changed.connect(self._on_fields_changed)
        self.finished.connect(self._tile_cache.clear_items)
        self._turn_page(0)
        self.word_edit.selectAll()
        self.word_edit.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_PageDown:
            self.next_button.click()
        elif event.key() == Qt.Key.Key_PageUp:
            self.previous_button.click()
        elif not event.isAutoRepeat():  # Enter, held in the word box, must not also decide.
            super().keyPressEvent(event)

    def _on_fields_changed(self, changed: ChangedFields) -> None:
        if AppState.scatter in changed and not self._state.scatter:  # The point indices are outdated.
            self.reject()

    def _on_thumbnail_loaded(self) -> None:
        self.tiles.update()

    def _get_cache_key(self, tile: Tile) -> object:
        return "selection", tile.photo_index

    def _turn_page(self, offset: int) -> None:
        self._page_index += offset
        tiles = self._all_tiles[self._page_index * PAGE_SIZE :][:PAGE_SIZE]
        self.tiles.show_tiles(tiles, "")
        self.tiles.setFocus()
        self._tile_cache.request_items(
            {self._get_cache_key(tile): self._create_thumbnail_task(tile) for tile in tiles}
        )
        self._update_controls()

    def _create_thumbnail_task(self, tile: Tile) -> Task:
        photo, study = self._scatter.photos[tile.photo_index], self._state.main_model.study
        size = ceil(self.width() / 5 * self.devicePixelRatioF())
        if study and (segments := self._scatter.list_segments(self._points_by_photo[tile.photo_index])):
            return partial(render_union_thumbnail, study.extractor, photo, segments, size)
        return partial(load_qimage, photo, size)

    def _list_included_points(self) -> list[int]:
        tiles = (tile for tile in self._all_tiles if tile.mark == TileMark.ACCEPT)
        return [index for tile in tiles for index in self._points_by_photo[tile.photo_index]]

    def _update_controls(self, *_: object) -> None:
        point_count = len(self._list_included_points())
        count_text = format_count(point_count, self._scatter.projection.unit.removesuffix("s"))
        for button, verb in ((self.assign_button, "Assign to"), (self.reject_button, "Reject for")):
            button.setText(f"{verb} {count_text}")
            button.setEnabled(point_count > 0 and len(self.word_edit.words) == 1)
        self.page_label.setText(f"Page {self._page_index + 1:,} of {self._page_count:,}")
        self.previous_button.setEnabled(self._page_index > 0)
        self.next_button.setEnabled(self._page_index + 1 < self._page_count)
        self.tiles.update()

    def _decide_points(self, is_accepted: bool) -> None:
        (word,), point_indices = self.word_edit.words, self._list_included_points()
        if self._session.feature_space.decide_points(self._scatter, point_indices, word, is_accepted):
            self.accept()
