"""Datasets without keywords: unlabeled segments, proposed words, and zero-shot training."""

from collections.abc import Sequence
from functools import partial

from engine.analysis.search.starter import StarterWord, load_common_words, propose_starter_words
from engine.models.method import Method
from engine.regions.descriptors import SEMANTIC
from engine.regions.extractor import Extractor
from engine.types.dataset import Photo
from engine.utils.errors import WeightsError
from gui.controllers.browser import get_prefetch_photos
from gui.controllers.downloads import confirm_download, create_extractor
from gui.controllers.notices import NoticeController
from gui.controllers.review import ReviewController
from gui.controllers.training import TrainingController
from gui.rendering.overlays import LabelMapOverlay
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction
from gui.theme.text import format_count
from gui.workers.async_cache import AsyncCache
from gui.workers.tasks import NetworkNotReady

_START_TOPIC = "start"
_NO_KEYWORDS_MESSAGE = (
    "These photos have no keywords yet. The semantic descriptor (1.5 GB, downloaded once) can propose words "
    "for them. Or give some photos keywords yourself (W), and train."
)
_FEW_KEYWORDS_MESSAGE = (
    "There are few keyworded photos to learn from. The semantic descriptor (1.5 GB, downloaded once) also "
    "uses the words’ text embeddings, which helps most at this stage."
)
_FEW_SHOT_PHOTO_COUNT = 100  # Text embeddings help most with fewer training photos than this.


class StarterWordController:
    def __init__(
        self,
        state: AppState,
        training: TrainingController,
        review: ReviewController,
        notices: NoticeController,
    ) -> None:
        self._state, self._model = state, state.main_model
        self._training, self._review, self._notices = training, review, notices
        self._has_fetched_weights, self._suggested_source = False, ""
        self._overlay_cache = AsyncCache(12, state)
        self._overlay_cache.loaded.connect(lambda _: self._show_segments())
        state.watch_fields(self._on_segmentation_method_changed, ModelState.segmentation_method)
        # Connected after `_on_segmentation_method_changed`, which dismisses the notice.
        state.watch_fields(self._suggest_semantic, ModelState.space)
        state.watch_fields(self._show_segments, AppState.photo_index, AppState.external_photos)

    def propose_words(self) -> None:
        """Compute words that match the dataset's photos, and store them in `AppState.starter_words`."""
        state, method = self._state, self._get_semantic_method()
        if not state.dataset:
            return
        photos = state.dataset.photos

        def start_job() -> None:
            task = partial(propose_starter_words, photos, create_extractor(state, method))
            self._model.jobs.start_job(
                "starter", "Proposing words", task, on_finished, self._notices.report_error
            )

        def on_finished(words: list[StarterWord]) -> None:
            with batch_updates(state):
                state.starter_words = words

        confirm_download(
            state, self._notices, method, (photos, load_common_words()), "Proposing words", start_job
        )

    def learn_words(self, words: Sequence[str]) -> None:
        """Save `words` as the dataset's zero-shot words, and train a `semantic` space."""
        status_message = f"Learning {format_count(len(words), 'word')} from text embeddings (zero-shot)."
        if self._review.apply_decision(lambda review: review.set_words(words), status_message):
            self._training.train_space(self._get_semantic_method())

    def learn_phrase(self) -> None:
        """Add the phrase of the current text search to the zero-shot words."""
        state = self._state
        if state.dataset and state.search_results and state.search_results.phrase:
            self.learn_words([*state.dataset.words, state.search_results.phrase])

    def _get_semantic_method(self) -> Method:
        return Method(SEMANTIC.name, levels=self._model.method.levels)

    def _on_segmentation_method_changed(self) -> None:
        state, method = self._state, self._model.segmentation_method
        self._overlay_cache.clear_items()
        self._has_fetched_weights = False
        self._notices.dismiss_notice(_START_TOPIC)
        if method and state.dataset:
            first_action = NoticeAction("Propose words…", self.propose_words)
            if state.dataset.words:
                first_action = NoticeAction(
                    "Use my words", partial(self._training.switch_method, self._get_semantic_method())
                )
            actions = (
                first_action,
                NoticeAction("Train", "train"),
                NoticeAction("Open a space…", "open_space"),
            )
            self._notices.show_notice(Notice(_START_TOPIC, _NO_KEYWORDS_MESSAGE, actions))
            self._show_segments()
            if method == self._get_semantic_method() and not state.dataset.words:
                self.propose_words()

    def _suggest_semantic(self) -> None:
        """Suggest `semantic` once per dataset, if the default method was trained on few photos."""
        state, model = self._state, self._model
        if not (model.space and state.dataset) or model.path:
            return
        is_default = model.space.method == Method(levels=model.space.method.levels)
        if not is_default:
            self._notices.dismiss_notice(_START_TOPIC)
        elif model.space.photo_count < min(_FEW_SHOT_PHOTO_COUNT, len(state.dataset.photos)):
            if self._suggested_source != state.source:
                action = NoticeAction(
                    "Use semantic", partial(self._training.switch_method, self._get_semantic_method())
                )
                self._notices.show_notice(Notice(_START_TOPIC, _FEW_KEYWORDS_MESSAGE, (action,)))
            self._suggested_source = state.source

    def _show_segments(self) -> None:
        state, model = self._state, self._model
        if not (model.segmentation_method and state.photo):
            return
        # Only the segmentation is needed, which `semantic` takes from the much smaller `dinov2` network.
        extractor = create_extractor(state, model.segmentation_method).to_segmentation_extractor()
        build_overlays = partial(_build_level_overlays, extractor, self._has_fetched_weights)
        self._overlay_cache.request_items(
            {photo.digest: partial(build_overlays, photo) for _, photo in get_prefetch_photos(state)}
        )
        result = self._overlay_cache.get_item(state.photo.digest)
        if isinstance(result, NetworkNotReady | WeightsError):
            self._fetch_weights(extractor)
        elif result is not None:
            with batch_updates(state):
                model.level_overlays, model.error_message = (
                    ({}, str(result)) if isinstance(result, Exception) else (result, "")
                )

    def _fetch_weights(self, extractor: Extractor) -> None:
        def on_finished(_: None) -> None:
            self._has_fetched_weights = True
            self._overlay_cache.clear_items()
            self._show_segments()

        if not self._model.error_message:
            with batch_updates(self._state):
                self._model.error_message = "Segments need the network’s weights."
            if not self._has_fetched_weights and "weights" not in self._model.jobs.running:
                self._model.jobs.start_job(
                    "weights",
                    "Fetching the weights",
                    extractor.prepare_networks,
                    on_finished,
                    self._notices.report_error,
                )


def _build_level_overlays(
    extractor: Extractor, has_fetched_weights: bool, photo: Photo
) -> dict[int, LabelMapOverlay]:
    if not (has_fetched_weights or extractor.is_ready(photo)):
        raise NetworkNotReady
    regions = extractor.regions(photo)
    return {level: LabelMapOverlay(regions.segment_map(level)) for level in regions.levels}
