"""Grid review: one word's suggestions, a page at a time by descending score, to mark the wrong ones."""

from functools import partial
from math import ceil
from typing import NamedTuple

from engine.analysis.suggestions import count_pending_suggestions
from gui.dialogs.paged_grid import PagedGridDialog
from gui.dialogs.tiles import PAGE_SIZE, Tile, TileMark
from gui.main_window import MainWindow
from gui.theme.text import format_count
from gui.widgets.controls import ChoiceBox
from gui.widgets.thumbnails import ImageResult, render_region_thumbnail
from gui.workers.execution import Task

_INSTRUCTIONS = "Click the wrong ones, or press their letters. With Shift, a photo is left for later."


class _Page(NamedTuple):
    word: str
    tiles: list[Tile]


class GridDialog(PagedGridDialog):
    def __init__(self, window: MainWindow) -> None:
        word_box = ChoiceBox("Word", on_chosen=self._on_word_chosen, min_characters=16)
        super().__init__(window, "Review in a grid", _INSTRUCTIONS, word_box)
        self.word_box, self._word = word_box, self._state.selected_word or ""
        self._skipped_suggestions: set[tuple[str, int]] = set()  # (word, photo index) pairs.
        self._decided_pages: list[_Page] = []  # The undo stack.
        self._session.batch_prediction.request_predictions()
        self._show_next_page()

    def _on_word_chosen(self) -> None:
        self._word = self.word_box.value
        self._show_next_page()

    def _get_thumbnail(self, tile: Tile) -> ImageResult:
        return self._tile_cache.get_item(self._get_cache_key(self._word, tile))

    def _make_render_task(self, tile: Tile, size: int, word: str = "") -> Task | None:
        model, photo = self._model, self._state.get_photo(tile.photo_index)
        if not model.study:
            return None
        return partial(
            render_region_thumbnail,
            model.study,
            model.threshold,
            size,
            photo,
            word or self._word,
            *tile.segment_id,
        )

    def _find_pending_tiles(self, word: str) -> list[Tile]:
        """Return up to two pages of undecided, unskipped suggestions for `word`."""
        predictions, threshold = self._model.dataset_predictions, self._model.threshold
        if not predictions:
            return []
        best_segments = predictions.find_predicted_photos(word, threshold)
        photo_indices = [
            index
            for index in predictions.find_undecided_photos(word, 0, threshold)
            if (word, index) not in self._skipped_suggestions
        ]
        return [
            Tile(index, predictions.photos[index].name, best_segments[index][2], best_segments[index][:2])
            for index in photo_indices[: 2 * PAGE_SIZE]
        ]

    def _update_counts(self) -> list[str]:
        """Update the counts of pending suggestions, and return their words by descending count."""
        model = self._model
        counts = (
            count_pending_suggestions(model.dataset_predictions, model.threshold)
            if model.dataset_predictions
            else {}
        )
        self.word_box.set_options((f"{word}  ({count:,})", word) for word, count in counts.items())
        self.word_box.set_value(self._word)
        suffix = "" if model.has_all_predictions else " so far"
        self.remaining_label.set_text(f"{format_count(sum(counts.values()), 'suggestion')} pending{suffix}")
        return list(counts)

    def _show_next_page(self) -> None:
        """Show the current word's next page, or else that of the word with the most pending suggestions."""
        words = dict.fromkeys([self._word, *self._update_counts()])
        pages = (
            _Page(candidate_word, tiles)
            for candidate_word in words
            if (tiles := self._find_pending_tiles(candidate_word))
        )
        page = next(pages, _Page(self._word, []))
        following_page = (
            _Page(page.word, page.tiles[PAGE_SIZE:]) if page.tiles[PAGE_SIZE:] else next(pages, _Page("", []))
        )
        self._show_page(_Page(page.word, page.tiles[:PAGE_SIZE]), following_page)

    def _show_page(self, *pages: _Page) -> None:
        """Show the first of `pages`, and prefetch the thumbnails of the others."""
        self._word, tiles = pages[0]
        placeholder_text = (
            "No suggestion is pending at this threshold."
            if self._model.has_all_predictions
            else "Labelling all photos…"
        )
        if self._skipped_suggestions and self._model.has_all_predictions:
            placeholder_text = "No suggestion is pending, except those you left for later."
        self.tiles.show_tiles(tiles, placeholder_text)
        self.tiles.setFocus()
        self.word_box.set_value(self._word)
        self.question.set_text(f"Which of these do not show “{self._word}”?" if tiles else "")
        thumbnail_size = ceil(
            self.width() / (6 if len(tiles) > PAGE_SIZE / 2 else 4) * self.devicePixelRatioF()
        )
        self._tile_cache.request_items(
            {
                self._get_cache_key(word, tile): task
                for word, tiles in pages
                for tile in tiles[:PAGE_SIZE]
                if (task := self._make_render_task(tile, thumbnail_size, word))
            }
        )
        self._update_controls()

    def _get_cache_key(self, word: str, tile: Tile) -> object:
        return word, tile.photo_index

    def _update_controls(self, *_: object) -> None:
        accept_count, reject_count = (
            len(self.tiles.get_marked_photos(mark)) for mark in (TileMark.ACCEPT, TileMark.REJECT)
        )
        self.accept_button.setText(f"Accept {accept_count}" + f", reject {reject_count}" * bool(reject_count))
        self.accept_button.setEnabled(bool(self.tiles.tiles) and self.tiles.is_loaded)
        self.skip_button.setEnabled(bool(self.tiles.tiles))
        self.undo_button.setEnabled(bool(self._decided_pages))
        self.tiles.update()

    def _accept_page(self) -> None:
        page, tile_grid = _Page(self._word, self.tiles.tiles), self.tiles
        accepted_indices, rejected_indices = (
            tile_grid.get_marked_photos(TileMark.ACCEPT),
            tile_grid.get_marked_photos(TileMark.REJECT),
        )
        if accepted_indices or rejected_indices:
            if not self._session.review.record_word_decisions(page.word, accepted_indices, rejected_indices):
                return
            self._decided_pages.append(page)
        self._skip_page()

    def _skip_page(self) -> None:
        self._skipped_suggestions.update(
            (self._word, tile.photo_index) for tile in self.tiles.tiles if self._is_undecided(tile)
        )
        self._show_next_page()

    def _is_undecided(self, tile: Tile) -> bool:
        photo = self._state.get_photo(tile.photo_index)
        return self._word not in (*photo.keywords, *photo.rejected)

    def _undo_page(self) -> None:
        if self._decided_pages:
            self._session.review.undo_decision()
            page = self._decided_pages.pop()
            self._skipped_suggestions.difference_update((page.word, tile.photo_index) for tile in page.tiles)
            self._show_page(page)
