"""Search by text or by example, with the matching segment of each result."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from engine.analysis.search.index import SearchIndex, build_index
from engine.analysis.search.matches import BACKGROUND_PROMPTS, Match, SearchRanker
from engine.models.method import Method
from engine.regions.descriptors import SEMANTIC
from engine.regions.text_embeddings import are_texts_cached, embed_texts
from engine.utils.errors import RegionlensError, WeightsError
from gui.controllers.batch_prediction import BatchPredictionController
from gui.controllers.browser import BrowserController
from gui.controllers.downloads import DOWNLOAD_TOPIC, confirm_download, create_extractor
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction, PhotoSubset, SearchQuery, SearchResults
from gui.workers.async_cache import AsyncCache
from gui.workers.execution import ProcessExecutor

_MAX_TEXT_RESULTS = 200
_MAX_EXAMPLE_RESULTS = 60
_MAX_THREAD_PHOTO_COUNT = 500  # Indexing this many photos is faster than starting a process.
_ANALYSIS_JOB_KINDS = ("space", "batch_prediction")  # Jobs of the main model that also analyze photos.


@dataclass(frozen=True)
class _IndexState:
    method: Method
    index: SearchIndex | None
    is_complete: bool  # If False, the index covers only the photos whose regions were cached.


class _SearchRequest(NamedTuple):
    query: SearchQuery
    method: Method


class SearchController:
    """Search the photos with cached regions first, and extend the results once the rest are indexed."""

    def __init__(
        self,
        state: AppState,
        browser: BrowserController,
        batch_prediction: BatchPredictionController,
        notices: NoticeController,
    ) -> None:
        self._state = state
        self._browser = browser
        self._batch_prediction = batch_prediction
        self._notices = notices
        self._index_state: _IndexState | None = None
        self._request: _SearchRequest | None = None
        self._result_subset: PhotoSubset | None = None  # The results, while the browser lists them.
        self._query_text, self._dataset_read_at = "", 0.0
        self._text_executor = ProcessExecutor()
        self._match_cache = AsyncCache(1, state)
        self._match_cache.loaded.connect(self._on_matches_loaded)
        state.main_model.jobs.changed.connect(self._index_remaining_photos)
        state.watch_fields(self._on_dataset_changed, AppState.dataset)
        state.watch_fields(
            self._on_listing_changed,
            AppState.photo_subset,
            AppState.query,
            ModelState.dataset_predictions,
            ModelState.debounced_threshold,
        )

    def close(self) -> None:
        self._text_executor.close()

    def search_text(self, text: str) -> None:
        """Search for `text` with the `semantic` descriptor, regardless of the space's descriptor."""
        state, text = self._state, " ".join(text.split())
        if text and state.dataset:
            method = replace(state.main_model.displayed_method, descriptor=SEMANTIC.name)
            start_search = partial(self._start_search, _SearchRequest(SearchQuery(text), method))
            confirm_download(
                state, self._notices, method, (state.dataset.photos, [text]), "Text search", start_search
            )

    def search_similar(self) -> None:
        """Search by example, with the selected segment or else the whole current photo."""
        state, selection = self._state, self._state.segment_selection
        if state.photo:
            segment_id = (selection.level, selection.segment) if selection else None
            self._start_search(
                _SearchRequest(SearchQuery("", state.photo, segment_id), state.main_model.displayed_method)
            )

    def _on_dataset_changed(self) -> None:
        """Discard the index if a dataset was opened. Review keeps the photos and their order."""
        dataset = self._state.dataset
        if dataset and dataset.read_at != self._dataset_read_at:
            self._dataset_read_at, self._index_state = dataset.read_at, None
            self._stop_search()

    def _stop_search(self) -> None:
        self._request = self._result_subset = None
        self._match_cache.clear_items()
        self._state.jobs.discard_jobs("index")

    def _start_search(self, request: _SearchRequest) -> None:
        state, index_state = self._state, self._index_state
        self._request, self._result_subset = request, None
        self._match_cache.clear_items()
        is_same_method = index_state and index_state.method == replace(
            request.method, rule=index_state.method.rule
        )
        if index_state and is_same_method and (index_state.is_complete or "index" in state.jobs.running):
            self._request_matches()
        else:
            self._index_state = None
            self._start_indexing(request.method, cached_only=True)

    def _start_indexing(self, method: Method, *, cached_only: bool) -> None:
        state = self._state
        assert state.dataset
        photos = state.dataset.photos

        def on_finished(index: SearchIndex | None) -> None:
            is_complete = not cached_only or (index is not None and len(index.photo_indices) == len(photos))
            self._index_state = _IndexState(method, index, is_complete)
            if is_complete and not index:
                self._on_failed(RegionlensError("There is no photo that could be searched."))
            self._request_matches()
            self._index_remaining_photos()

        state.jobs.start_job(
            "index",
            "Building the search index",
            partial(build_index, photos, create_extractor(state, method), cached_only=cached_only),
            on_finished,
            self._on_failed,
            use_process=not cached_only or len(photos) > _MAX_THREAD_PHOTO_COUNT,
        )

    def _index_remaining_photos(self) -> None:
        state, index_state = self._state, self._index_state
        if not (self._request and index_state) or index_state.is_complete or "index" in state.jobs.running:
            return
        if not (
            index_state.index and any(kind in state.main_model.jobs.running for kind in _ANALYSIS_JOB_KINDS)
        ):
            self._start_indexing(index_state.method, cached_only=False)

    def _request_matches(self) -> None:
        state, request, index_state = self._state, self._request, self._index_state
        if request and index_state and index_state.index and state.dataset:
            ranker = SearchRanker(
                state.dataset.photos, create_extractor(state, request.method), index_state.index
            )
            key = request, index_state.index
            self._match_cache.request_items(
                {key: partial(_find_matches, ranker, request.query, self._text_executor)}
            )
            if request.query.phrase:
                state.status_message.emit(f"Searching for “{request.query.phrase}”…")

    def _on_matches_loaded(self, key: tuple[_SearchRequest, SearchIndex]) -> None:
        state, matches, ((query, method), index) = self._state, self._match_cache.get_item(key), key
        if isinstance(matches, Exception):
            self._on_failed(matches)
            return
        assert state.dataset
        title = f"Closest to “{query.phrase}”"
        if query.photo:
            title = f"Like {'part of ' * bool(query.segment_id)}{query.photo.path.name}"
        coverage_text = f"{len(index.photo_indices):,} of {len(state.dataset.photos):,} photos so far"
        is_complete = self._index_state and self._index_state.is_complete
        state.status_message.emit(
            f"{title}, best first." if is_complete else f"{title}, among {coverage_text}."
        )
        indices, is_first = [match.index for match in matches], self._result_subset is None
        with batch_updates(state):
            state.search_results = SearchResults(
                method, {match.index: (match.level, match.segment) for match in matches}, query.phrase
            )
            if is_first:
                self._browser.list_subset(title, indices)
            else:
                state.photo_subset = PhotoSubset(title, tuple(indices))
            self._result_subset = state.photo_subset

    def _on_listing_changed(self) -> None:
        """If no search results are listed, locate the predicted word that the search box contains."""
        state, model = self._state, self._state.main_model
        if self._result_subset and state.photo_subset is self._result_subset:
            return
        if self._result_subset:
            self._stop_search()
        previous_text, self._query_text = self._query_text, state.query.text
        if (
            previous_text != self._query_text
            and model.space
            and state.query.match_words(model.space.vocabulary)
        ):
            self._batch_prediction.request_predictions()
        segment_ids = (
            state.query.find_match_locations(model.dataset_predictions, model.threshold)
            if model.dataset_predictions
            else {}
        )
        with batch_updates(state):
            state.search_results = SearchResults(model.displayed_method, segment_ids) if segment_ids else None

    def _on_failed(self, error: Exception) -> None:
        request, self._request = self._request, None
        if isinstance(error, WeightsError) and request:
            actions = (
                NoticeAction("Choose the weights’ folder…", "weights"),
                NoticeAction("Try again", partial(self._start_search, request)),
            )
            self._notices.show_notice(Notice(DOWNLOAD_TOPIC, str(error), actions))
        else:
            self._state.failed.emit(error)


def _find_matches(ranker: SearchRanker, query: SearchQuery, text_executor: ProcessExecutor) -> list[Match]:
    extractor = ranker.extractor
    if query.photo:
        return ranker.rank_by_example(extractor.regions(query.photo), query.segment_id, _MAX_EXAMPLE_RESULTS)
    texts = [query.phrase, *BACKGROUND_PROMPTS]
    if not are_texts_cached(texts, extractor):
        text_executor.execute_task(partial(embed_texts, texts, extractor))
    return ranker.rank_by_text(query.phrase, _MAX_TEXT_RESULTS, close_matches_only=True)
