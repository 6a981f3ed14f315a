"""Finishing drafts in a grid: whole maps, a page at a time by descending confidence, to mark the bad ones."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QImage

from engine.analysis.map_previews import render_edits_preview
from engine.analysis.study import Study
from engine.editing.bulk_review import FinishedMap, compute_finished_map
from engine.types.dataset import Photo
from engine.types.mask import Size
from engine.visualization.colors import get_word_colors
from gui.dialogs.paged_grid import PagedGridDialog
from gui.dialogs.tiles import Tile, TileMark
from gui.main_window import MainWindow
from gui.rendering.map_images import compute_fitted_size, draw_label_map
from gui.rendering.overlays import load_qimage
from gui.theme.text import format_count
from gui.widgets.thumbnails import ImageResult
from gui.workers.execution import Task

_INSTRUCTIONS = "Click the bad ones, or press their letters. They stay unfinished."
_PAGE_SIZE, _COLUMN_COUNT = 12, 4
_IMAGE_HEIGHT_FRACTION = 0.27  # Of the dialog, with three rows of tiles.
_OPACITY = 0.4


class _RenderedMap(NamedTuple):
    finished_map: FinishedMap
    image: QImage  # Drawn from `finished_map`, so that the stored map is the one shown.


class FinishGridDialog(PagedGridDialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "Finish in a grid", _INSTRUCTIONS)
        self._finishing = self._session.finishing
        self._listed_indices = set(self._state.listed_indices)
        self._visited_indices: set[int] = set()  # The photos of earlier pages.
        self._finished_pages: list[list[Tile]] = []  # The undo stack.
        self._is_storing = False
        self.tiles.setAccessibleName("Drafts")
        self._finishing.finished.connect(self._on_maps_stored)
        self._state.jobs.changed.connect(self._update_controls)
        self._session.batch_prediction.request_predictions()
        self._show_next_page()

    def _get_thumbnail(self, tile: Tile) -> ImageResult:
        result = self._tile_cache.get_item(tile.photo_index)
        return result.image if isinstance(result, _RenderedMap) else result

    def _make_render_task(self, tile: Tile, size: int) -> Task | None:
        render_tile = self._make_tile_renderer((size, ceil(self.tiles.height() * self.devicePixelRatioF())))
        photo = self._state.get_photo(tile.photo_index)
        return (lambda: render_tile(photo).image) if render_tile else None

    def _make_tile_renderer(self, max_size: Size) -> Callable[[Photo], _RenderedMap] | None:
        model, font = self._model, self.font()
        if not model.study:
            return None
        font.setPixelSize(round(self.fontInfo().pixelSize() * self.devicePixelRatioF()))
        study = self._state.apply_refinement(model.study)
        return partial(_render_tile, study, model.threshold, model.colors, max_size, font)

    def _update_counts(self) -> list[tuple[int, float]]:
        """Update the count, and return the remaining (photo index, confidence) pairs, best first."""
        model, predictions = self._model, self._model.dataset_predictions
        drafts = [
            draft
            for draft in (predictions.rank_drafts(model.threshold).items() if predictions else ())
            if draft[0] in self._listed_indices and draft[0] not in self._visited_indices
        ]
        suffix = "" if model.has_all_predictions else " so far"
        self.remaining_label.set_text(f"{format_count(len(drafts), 'draft')} left{suffix}")
        return drafts

    def _show_next_page(self) -> None:
        tiles = [
            Tile(index, self._state.get_photo(index).name, confidence)
            for index, confidence in self._update_counts()[: 2 * _PAGE_SIZE]
        ]
        self._show_page(tiles[:_PAGE_SIZE], tiles[_PAGE_SIZE:])

    def _show_page(self, tiles: list[Tile], prefetched_tiles: list[Tile]) -> None:
        model = self._model
        self.tiles.show_tiles(
            tiles,
            "No listed photo has a draft left." if model.has_all_predictions else "Labelling all photos…",
        )
        self.tiles.setFocus()
        self.question.set_text("Which of these maps are not good enough?" if tiles else "")
        max_size = (
            ceil(self.width() / _COLUMN_COUNT * self.devicePixelRatioF()),
            ceil(self.height() * _IMAGE_HEIGHT_FRACTION * self.devicePixelRatioF()),
        )
        if render_tile := self._make_tile_renderer(max_size):
            self._tile_cache.request_items(
                {
                    tile.photo_index: partial(render_tile, self._state.get_photo(tile.photo_index))
                    for tile in (*tiles, *prefetched_tiles)
                }
            )
        self._update_controls()

    def _update_controls(self, *_: object) -> None:
        is_idle, has_tiles = not self._session.review.is_busy, bool(self.tiles.tiles)
        self.accept_button.setText(f"Finish {len(self.tiles.get_marked_photos(TileMark.ACCEPT))}")
        self.accept_button.setEnabled(is_idle and has_tiles and self.tiles.is_loaded)
        self.skip_button.setEnabled(is_idle and has_tiles)
        self.undo_button.setEnabled(is_idle and bool(self._finished_pages))
        self.tiles.update()

    def _accept_page(self) -> None:
        if indices := self.tiles.get_marked_photos(TileMark.ACCEPT):
            self._is_storing = True
            self._finishing.store_maps([self._tile_cache.get_item(index).finished_map for index in indices])
        else:
            self._skip_page()

    def _on_maps_stored(self, stored_count: int) -> None:
        was_storing, self._is_storing = self._is_storing, False
        if was_storing and stored_count:
            self._finished_pages.append(self.tiles.tiles)
            self._skip_page()
        elif stored_count:  # The browser's selection was finished, and is now the last undo step.
            self._finished_pages.clear()
            self._show_next_page()

    def _skip_page(self) -> None:
        self._visited_indices.update(tile.photo_index for tile in self.tiles.tiles)
        self._show_next_page()

    def _undo_page(self) -> None:
        self._session.review.undo_decision()
        tiles = self._finished_pages.pop()
        self._visited_indices.difference_update(tile.photo_index for tile in tiles)
        self._update_counts()
        self._show_page(tiles, [])


def _render_tile(
    study: Study, threshold: float, colors: Mapping[str, str], max_size: Size, font: QFont, photo: Photo
) -> _RenderedMap:
    finished_map, size = (
        compute_finished_map(study, threshold, photo),
        compute_fitted_size(photo, max_size),
    )
    image = load_qimage(photo, max(size)).scaled(*size, mode=Qt.TransformationMode.SmoothTransformation)
    labels, words = render_edits_preview(finished_map.edits, size)
    all_colors = get_word_colors(study.space.word_usage, words) | dict(colors)
    draw_label_map(image, labels, words, all_colors, _OPACITY, font)
    return _RenderedMap(finished_map, image)
