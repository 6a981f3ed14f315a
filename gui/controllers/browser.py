"""The browser's photo list, the current photo, and the navigation history."""

from collections.abc import Sequence
from dataclasses import replace

from engine.analysis.dataset_predictions import WORST_REGIONS_ORDER, PhotoQuery
from engine.types.dataset import Photo
from gui.controllers.batch_prediction import BatchPredictionController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import PhotoSubset, SegmentSelection

_PREFETCH_ROW_OFFSETS = (1, -1, 2)


def set_current_photo(state: AppState, index: int | None, selection: SegmentSelection | None = None) -> None:
    """Make photo `index` current, and clear the previous photo's results in the same batch."""
    with batch_updates(state):
        state.reset_fields(
            AppState.image, AppState.detail_image, AppState.ground_truth_overlay, AppState.photo_error
        )
        state.reset_fields(AppState.evidence, AppState.hover_path, AppState.viewport)
        state.reset_fields(AppState.uncertain_point)
        state.photo_index, state.segment_selection = index, selection
        state.selected_indices = () if index is None else (index,)
        for model in state.models:
            model.clear_photo()


def get_prefetch_photos(state: AppState) -> list[tuple[int, Photo]]:
    """Return (index, photo) for the current photo, then for its neighbors in the listing."""
    if state.photo_index is None:
        return []
    indices = [state.photo_index]
    if state.photo_index in state.listed_indices:
        row = state.listed_indices.index(state.photo_index)
        indices += [
            state.listed_indices[row + offset]
            for offset in _PREFETCH_ROW_OFFSETS
            if 0 <= row + offset < len(state.listed_indices)
        ]
    return [(index, state.get_photo(index)) for index in indices]


class BrowserController:
    def __init__(self, state: AppState, batch_prediction: BatchPredictionController) -> None:
        self._state = state
        self._last_row = 0
        self._listed_query = state.query  # The query of `listed_indices`.
        self._sort_inputs: object = None  # What `_rows_by_index` was sorted by; None if that was incomplete.
        self._rows_by_index: dict[int, int] = {}
        self._has_pending_query = False  # The query needs results that are not available yet.
        state.watch_fields(
            self._update_listing,
            AppState.query,
            ModelState.dataset_predictions,
            AppState.external_photos,
            AppState.dataset,
            AppState.photo_subset,
            AppState.new_photo_indices,
        )
        state.watch_fields(
            lambda: (
                self._update_listing() if state.query.order or state.query.word or state.query.text else None
            ),
            ModelState.debounced_threshold,
            ModelState.region_sweeps,
        )
        state.watch_fields(
            lambda: batch_prediction.request_predictions() if state.query.needs_predictions else None,
            AppState.query,
            ModelState.space,
        )
        state.watch_fields(self._on_results_changed, ModelState.dataset_predictions, ModelState.region_sweeps)
        batch_prediction.failure_callbacks.append(
            lambda: self.set_query(replace(state.query, word="", order=""))
        )

    def set_query(self, query: PhotoQuery) -> None:
        """Set the query; go to its first photo if the order changed or the current photo is unlisted."""
        state = self._state
        is_reordered = query.order != state.query.order
        with batch_updates(state):
            state.query = query
        if is_reordered or state.photo_index not in state.listed_indices:
            self._go_to_first_photo()
        self._has_pending_query = not self._has_query_results()

    def list_word_photos(self, word: str, indices: Sequence[int]) -> None:
        """List the photos for which `word` is predicted, and select `indices`."""
        state = self._state
        with batch_updates(state):
            state.query, state.selected_word, state.photo_subset = PhotoQuery(word=word), word, None
        if indices:
            self.go_to_photo(indices[0])
            with batch_updates(state):
                state.selected_indices, state.segment_selection = indices, None

    def list_subset(self, title: str, indices: Sequence[int]) -> None:
        """List only `indices`, in order, and visit the first. Later queries filter this subset."""
        with batch_updates(self._state):
            self._state.photo_subset, self._state.query = PhotoSubset(title, tuple(indices)), PhotoQuery()
        if indices:
            self.visit_photo(indices[0])

    def list_all(self) -> None:
        with batch_updates(self._state):
            self._state.photo_subset = None

    def go_to_photo(self, index: int, selection: SegmentSelection | None = None) -> None:
        state = self._state
        self._has_pending_query = False
        with batch_updates(state):
            if index != state.photo_index:
                set_current_photo(state, index, selection)
            elif selection:
                state.segment_selection = selection
        self.get_current_row()

    def get_current_row(self) -> int | None:
        """Return the current photo's row in the listing, or None if it is not listed."""
        state = self._state
        if state.photo_index is None or state.photo_index not in state.listed_indices:
            return None
        self._last_row = state.listed_indices.index(state.photo_index)
        return self._last_row

    def move_by_rows(self, row_offset: int) -> None:
        if listing := self._state.listed_indices:
            row = self.get_current_row()
            # If review removed the current photo from the listing, the next photo now has its row.
            row = self._last_row + min(row_offset, 0) if row is None else row + row_offset
            self.go_to_photo(listing[min(max(row, 0), len(listing) - 1)])

    def get_following_photos(self) -> Sequence[int]:
        """Return the indices of the photos listed after the current one."""
        row = self.get_current_row()
        return self._state.listed_indices[self._last_row if row is None else row + 1 :]

    def select_photos(self, indices: Sequence[int]) -> None:
        with batch_updates(self._state):
            self._state.selected_indices = indices

    def visit_photo(self, index: int, selection: SegmentSelection | None = None) -> None:
        """Go to photo `index`, and push the current photo onto the navigation history."""
        state = self._state
        if state.photo_index is not None and index != state.photo_index:
            with batch_updates(state):
                state.navigation_history = (
                    *state.navigation_history,
                    (state.photo_index, state.segment_selection),
                )
        self.go_to_photo(index, selection)

    def go_back(self) -> None:
        if history := self._state.navigation_history:
            with batch_updates(self._state):
                self._state.navigation_history = history[:-1]
            self.go_to_photo(*history[-1])

    def open_external_photos(
        self, photos: Sequence[Photo], selection: SegmentSelection | None = None
    ) -> None:
        """Visit the first of `photos`, and add those outside the dataset to `external_photos`."""
        state = self._state
        if not (photos and state.dataset):
            return
        digests = {photo.digest for photo in photos}
        index_by_digest = {
            photo.digest: index
            for index, photo in reversed(list(enumerate((*state.dataset.photos, *state.external_photos))))
            if photo.digest in digests
        }
        first_index = index_by_digest.get(
            photos[0].digest, len(state.dataset.photos) + len(state.external_photos)
        )
        if new_photos := [photo for photo in photos if photo.digest not in index_by_digest]:
            with batch_updates(state):
                state.external_photos = (*state.external_photos, *new_photos)
        self.visit_photo(first_index, selection)

    def _on_results_changed(self) -> None:
        """Go to the first result of a pending query. Reordering by another space keeps the photo."""
        if self._has_pending_query and self._has_query_results():
            self._has_pending_query = False
            self._go_to_first_photo()

    def _has_query_results(self) -> bool:
        model, query = self._state.main_model, self._state.query
        if (
            query.order == WORST_REGIONS_ORDER
            and model.study
            and len(model.region_sweeps) < len(model.study.splits)
        ):
            return False
        return bool(model.dataset_predictions) or not query.needs_predictions

    def _go_to_first_photo(self) -> None:
        state = self._state
        if (
            first_index := next(
                (index for index in state.listed_indices if not state.is_external(index)), None
            )
        ) is not None:
            self.go_to_photo(first_index)

    def _restore_order(self, listing: list[int]) -> None:
        """Sort `listing` in place into its previous order, unless the query, model or threshold changed.

        A decision changes its photo's sort key, and would otherwise move it away from the user's position.
        """
        state, model = self._state, self._state.main_model
        sort_inputs = (
            state.query,
            state.dataset and state.dataset.read_at,
            len(state.external_photos),
            model.space,
            model.threshold,
            model.dataset_predictions and model.dataset_predictions.predictions,
        )
        if sort_inputs == self._sort_inputs:
            listing.sort(key=lambda index: self._rows_by_index.get(index, len(self._rows_by_index)))
        else:
            self._sort_inputs = sort_inputs if self._has_query_results() else None
            self._rows_by_index = {index: row for row, index in enumerate(listing)}

    def _update_listing(self) -> None:
        state = self._state
        is_unfiltered = state.query == PhotoQuery() and not (state.external_photos or state.photo_subset)
        if state.dataset and not (is_unfiltered and isinstance(state.listed_indices, range)):
            photo_count = len(state.dataset.photos)
            region_sweeps = list(filter(None, state.main_model.region_sweeps.values()))
            # The current photo stays listed when its status changes, so that the user keeps their position.
            is_kept = state.query == self._listed_query and self.get_current_row() is not None
            self._listed_query = state.query
            listing = [
                *range(photo_count, photo_count + len(state.external_photos)),
                *state.query.find_photos(
                    state.dataset.photos,
                    state.main_model.dataset_predictions,
                    state.main_model.threshold,
                    region_sweeps,
                    new_indices=state.new_photo_indices,
                    kept_index=state.photo_index if is_kept else None,
                    renamed_words=state.dataset.renamed_words,
                ),
            ]
            if state.query.order:
                self._restore_order(listing)
            else:
                self._sort_inputs = None
            if state.photo_subset:
                subset_indices = set(state.photo_subset.indices).intersection(listing)
                order = listing if state.query.word or state.query.order else state.photo_subset.indices
                listing = [index for index in order if index in subset_indices]
            if listing != list(state.listed_indices):
                visible_selection = set(state.selected_indices).intersection(listing)
                with batch_updates(state):
                    state.listed_indices = listing
                    # Decisions and exports must not include photos that are no longer listed.
                    self.select_photos(
                        [index for index in state.selected_indices if index in visible_selection]
                    )
