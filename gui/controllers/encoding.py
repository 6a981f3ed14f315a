"""Encoding photos for point and box prompts in the background, and the download of SAM's weights."""

from collections import OrderedDict
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from engine.editing.interactive import choose_view_crop
from engine.editing.mask_predictor import ImageEmbedding, MaskPredictor
from engine.inference.refiner import Refiner
from engine.networks.published import SamEncoder
from engine.networks.weights import format_size
from engine.regions.extractor import Extractor
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.mask import Box
from engine.utils.errors import WeightsError
from gui.controllers.browser import get_prefetch_photos
from gui.controllers.downloads import DOWNLOAD_SOURCE_TEXT, create_extractor
from gui.controllers.instance_map import InstanceMapController
from gui.controllers.notices import NoticeController
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction
from gui.workers.async_cache import AsyncCache
from gui.workers.lazy_result import LazyResult
from gui.workers.sam import RemoteMaskPredictor

SAM_TOPIC = "sam"  # Of the notice and of the download job.
_MAX_ENCODING_COUNT = 6  # 9 MB each.
_CROP_DEBOUNCE_MILLISECONDS = 250

Encoding = LazyResult[ImageEmbedding | Regions]  # The photo's segments stand in for a missing SAM.
_NetworkOwner = type[MaskPredictor] | type[Refiner]


class EncodingController(QObject):
    """While the points tool is active, encode the visible area of the current photo, then the next photo."""

    changed = Signal()  # The visible crop has changed, or an encoding has ended.
    invalidated = Signal()  # Earlier encodings must not be mixed with later ones.
    downloaded = Signal()

    def __init__(self, state: AppState, maps: InstanceMapController, notices: NoticeController) -> None:
        super().__init__(state)
        self._state, self._maps, self._notices = state, maps, notices
        self._encodings: OrderedDict[tuple[object, ...], Encoding] = OrderedDict()
        self._view_crop: Box | None = None
        self._has_offered_download = False
        self._download_owner: _NetworkOwner = MaskPredictor  # Its graphs are built after the download.
        self._prefetch_cache = AsyncCache(2, self)
        self._prefetch_cache.loaded.connect(self._on_prefetched)
        self._crop_timer = QTimer(self, singleShot=True, interval=_CROP_DEBOUNCE_MILLISECONDS)
        self._crop_timer.timeout.connect(self.update_view_crop)
        self._create_predictor()
        state.main_model.changed.connect(self._on_state_changed)

    @property
    def is_busy(self) -> bool:
        return self._crop_timer.isActive()

    def get_view_crop(self, photo: Photo) -> Box:
        return self._view_crop or (0, 0, photo.width, photo.height)

    def update_view_crop(self) -> None:
        """Follow the viewport now, without waiting for the debounce timer."""
        self._crop_timer.stop()
        photo, grid = self._state.photo, self._maps.grid
        if photo and grid and self._state.viewport.zoom > 1:
            self._view_crop = choose_view_crop((photo.width, photo.height), grid[:4], self._view_crop)
        else:
            self._view_crop = None
        self._prefetch_encodings()

    def get_encoding(self, photo: Photo, crop: Box) -> Encoding:
        """Return the cached encoding, or a new one that has not been started."""
        key = photo.path, photo.digest, crop
        if key not in self._encodings:
            model = self._state.main_model
            method = model.segmentation_method or replace(model.displayed_method, descriptor="classic")
            extractor = model.study.extractor if model.study else create_extractor(self._state, method)
            self._encodings[key] = LazyResult(
                partial(_encode_photo, self.predictor, self._missing_megabytes, extractor, photo, crop)
            )
            if len(self._encodings) > _MAX_ENCODING_COUNT:
                self._encodings.popitem(last=False)
        self._encodings.move_to_end(key)
        return self._encodings[key]

    def offer_download(self) -> None:
        self._has_offered_download = True
        self.offer_download_for(
            MaskPredictor,
            "To outline an object from a click or a box",
            self._state.missing_sam_megabytes,
            "Without it, a click selects a segment.",
        )

    def offer_download_for(
        self, owner: _NetworkOwner, purpose: str, megabytes: int, alternative: str = ""
    ) -> None:
        self._download_owner = owner
        if self._state.options.weights:  # A weights directory replaces downloads; the job reports its fault.
            self._start_download()
            return
        size = format_size(megabytes)
        text = f"{purpose}, regionlens needs SAM 2.1: {size}, {DOWNLOAD_SOURCE_TEXT} {alternative}".rstrip()
        actions = (
            NoticeAction(f"Download {size}", self._start_download),
            NoticeAction("Not now", partial(self._notices.dismiss_notice, SAM_TOPIC)),
        )
        self._notices.show_notice(Notice(SAM_TOPIC, text, actions))

    def close(self) -> None:
        self._crop_timer.stop()
        self.predictor.close()

    def _create_predictor(self) -> None:
        self._options = self._state.options
        predictor = MaskPredictor(runtime=self._options, thread_count=None)
        self.predictor = RemoteMaskPredictor(predictor)
        self._missing_megabytes = LazyResult(predictor.count_download_megabytes)

    def _start_download(self) -> None:
        self._notices.dismiss_notice(SAM_TOPIC)
        if SAM_TOPIC not in self._state.jobs.running:
            task = self._download_owner(runtime=self._state.options).prepare_networks
            self._state.jobs.start_job(
                SAM_TOPIC, "Fetching the weights", task, self._on_downloaded, self._on_download_failed
            )

    def _on_downloaded(self, _: None) -> None:
        if self._state.options is not self._options:
            self.predictor.close()
            self._create_predictor()
        self._set_missing_megabytes(0)
        self.downloaded.emit()

    def _on_download_failed(self, error: Exception) -> None:
        if isinstance(error, WeightsError):
            actions = (
                NoticeAction("Choose the weights’ folder…", "weights"),
                NoticeAction("Try again", self._start_download),
            )
            self._notices.show_notice(Notice(SAM_TOPIC, str(error), actions))
        else:
            self._state.failed.emit(error)

    def _set_missing_megabytes(self, megabytes: int) -> None:
        self._missing_megabytes = LazyResult(lambda: megabytes)
        with batch_updates(self._state):
            self._state.missing_sam_megabytes = megabytes
        self._invalidate_encodings()

    def _invalidate_encodings(self) -> None:
        self._encodings.clear()
        self.invalidated.emit()
        self._prefetch_encodings()

    def _prefetch_encodings(self) -> None:
        """Replace the queue, so that a photo or a crop that the user has left is never started."""
        photos = get_prefetch_photos(self._state)[:2] if self._state.tool == "points" else []
        crops = [(0, 0, photo.width, photo.height) for _, photo in photos]
        encodings = [
            self.get_encoding(photo, crops[position] if position else self.get_view_crop(photo))
            for position, (_, photo) in enumerate(photos)
        ]
        self._prefetch_cache.request_items(
            {encoding: encoding.get_value for encoding in encodings if encoding.value is None}
        )
        self.changed.emit()

    def has_failed(self, encoding: Encoding) -> bool:
        """Return whether prefetching failed. A click retries, and reports the error."""
        return isinstance(self._prefetch_cache.get_item(encoding), Exception)

    def _on_prefetched(self, encoding: Encoding) -> None:
        state, result = self._state, self._prefetch_cache.get_item(encoding)
        if isinstance(result, WeightsError) and not self._missing_megabytes.value:  # The weights are damaged.
            self._has_offered_download = True
            self._set_missing_megabytes(SamEncoder.weights.megabytes)
            self._on_download_failed(result)
        elif megabytes := self._missing_megabytes.value:
            with batch_updates(state):
                state.missing_sam_megabytes = megabytes
            if state.tool == "points" and not self._has_offered_download:
                self.offer_download()
        self.changed.emit()

    def _on_state_changed(self, changed: ChangedFields) -> None:
        state = self._state
        if AppState.tool in changed and not state.tool:
            self._notices.dismiss_notice(SAM_TOPIC)
        if changed & {AppState.photo_index, AppState.source}:
            self._view_crop = None
        if changed & {ModelState.space, ModelState.segmentation_method} and self._missing_megabytes.value:
            self._invalidate_encodings()
        if changed & {AppState.tool, AppState.photo_index, AppState.source} and state.viewport.zoom == 1:
            self.update_view_crop()
        elif changed & {AppState.tool, AppState.photo_index, AppState.viewport} and state.tool:
            self._crop_timer.start()


def _encode_photo(
    predictor: RemoteMaskPredictor,
    missing_megabytes: LazyResult[int],
    extractor: Extractor,
    photo: Photo,
    crop: Box,
) -> ImageEmbedding | Regions:
    if not missing_megabytes.get_value():
        return predictor.encode_image(photo.path, crop)
    if not extractor.is_ready(photo):  # Its own network is missing too.
        extractor = Extractor("classic", extractor.levels, runtime=extractor.runtime)
    return extractor.regions(photo)
