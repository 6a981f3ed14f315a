"""The application state and all controllers, as one object for the panels."""

from PySide6.QtCore import QObject, QTimer

from engine.types.runtime import RuntimeOptions
from gui.controllers.active_learning import ActiveLearningController
from gui.controllers.browser import BrowserController
from gui.controllers.comparison import ComparisonController
from gui.controllers.datasets import DatasetController
from gui.controllers.diagnostics import DiagnosticsController
from gui.controllers.editing import EditingController
from gui.controllers.encoding import EncodingController
from gui.controllers.evidence import EvidenceController
from gui.controllers.extension import ExtensionController
from gui.controllers.feature_space import FeatureSpaceController
from gui.controllers.finishing import FinishingController
from gui.controllers.learning_curve import LearningCurveController
from gui.controllers.model_controllers import ModelControllers
from gui.controllers.notices import NoticeController
from gui.controllers.prompting import PromptController
from gui.controllers.refinement import RefinementController
from gui.controllers.renaming import RenamingController
from gui.controllers.retraining_offer import RetrainingOfferController
from gui.controllers.review import ReviewController
from gui.controllers.search import SearchController
from gui.controllers.segment_review import SegmentReviewController
from gui.controllers.starter_words import StarterWordController
from gui.controllers.view import ViewController
from gui.controllers.workspace import WorkspaceController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.workers.async_cache import AsyncCache
from gui.workers.worker import Worker

_IDLE_POLL_MILLISECONDS = 100


class Session(QObject):
    def __init__(self, options: RuntimeOptions, parent: QObject) -> None:
        super().__init__(parent)
        self.state = state = AppState(options, self)
        self.jobs = state.jobs
        self.notices = NoticeController(state)
        self.workspace = WorkspaceController(state, self.notices)
        main_controllers = ModelControllers(state, state.main_model, self.notices, self.workspace)
        self._controllers_by_model = {state.main_model: main_controllers}
        self.training = main_controllers.training
        self.thresholds = main_controllers.thresholds
        self.batch_prediction = main_controllers.batch_prediction
        self.diagnostics = DiagnosticsController(state, self.notices, self.thresholds)
        self.retraining_offer = RetrainingOfferController(state, self.notices)
        self.browser = BrowserController(state, self.batch_prediction)
        self.view = ViewController(state)
        self.evidence = EvidenceController(state)
        self.review = ReviewController(state, self.browser)
        self.editing = EditingController(state, self.review, self.browser)
        self.renaming = RenamingController(state, self.review, self.get_controllers)
        self.finishing = FinishingController(state, self.review)
        self.encodings = EncodingController(state, self.editing.maps, self.notices)
        self.refinement = RefinementController(state, self.encodings)
        self.prompts = PromptController(state, self.editing, self.review, self.encodings)
        self.extension = ExtensionController(state, self.editing)
        self.segment_review = SegmentReviewController(state, self.review, self.editing)
        self.feature_space = FeatureSpaceController(state, self.browser, self.review)
        self.active_learning = ActiveLearningController(state, self.browser, self.evidence)
        self.learning_curve = LearningCurveController(state)
        self.datasets = DatasetController(
            state, self.training, self.review, self.browser, self.notices, self.workspace
        )
        self.search = SearchController(state, self.browser, self.batch_prediction, self.notices)
        self.starter_words = StarterWordController(state, self.training, self.review, self.notices)
        self.comparison = ComparisonController(state, self.add_model, self.remove_model)
        self.thumbnails = AsyncCache(800, self)
        # Separate caches, so that evidence does not queue behind the browser's thumbnails.
        self.cutouts = AsyncCache(300, self)
        self.tiles = AsyncCache(100, self)
        self.previews = AsyncCache(4, self)

    def get_controllers(self, model: ModelState) -> ModelControllers:
        return self._controllers_by_model[model]

    def add_model(self) -> ModelControllers:
        """Add an empty model. Once its `training` controller sets a space, it predicts the current photo."""
        state = self.state
        model = ModelState(state, self.jobs.create_child())
        self._controllers_by_model[model] = ModelControllers(state, model, self.notices, self.workspace)
        with batch_updates(state):
            state.models = (*state.models, model)
        return self._controllers_by_model[model]

    def remove_model(self, model: ModelState) -> None:
        with batch_updates(self.state):
            self._controllers_by_model.pop(model).training.clear_space()
            self.state.models = tuple(self._controllers_by_model)
        model.jobs.discard_jobs(*model.jobs.running)
        for cache in model.findChildren(AsyncCache):
            cache.clear_items()
        self._delete_when_idle(model)

    def _delete_when_idle(self, model: ModelState) -> None:
        """Delete a removed model once its canceled tasks have ended, without waiting for them."""
        if any(worker.is_running for owner in (model, model.jobs) for worker in owner.findChildren(Worker)):
            QTimer.singleShot(_IDLE_POLL_MILLISECONDS, self, lambda: self._delete_when_idle(model))
        else:
            model.jobs.deleteLater()
            model.deleteLater()

    @property
    def is_busy(self) -> bool:
        return (
            bool(self.jobs.all_jobs)
            or self.editing.is_busy
            or self.encodings.is_busy
            or self.workspace.is_busy
            or any(cache.is_busy for cache in self.findChildren(AsyncCache))
        )

    def close(self) -> None:
        self.editing.close()
        self.encodings.close()
        self.workspace.close()
        self.jobs.close()
        self.search.close()
        for cache in self.findChildren(AsyncCache):
            cache.close()
