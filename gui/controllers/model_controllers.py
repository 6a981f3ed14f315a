"""The controllers of one displayed space."""

from gui.controllers.batch_prediction import BatchPredictionController
from gui.controllers.mask_scoring import MaskScoringController
from gui.controllers.notices import NoticeController
from gui.controllers.prediction import PredictionController
from gui.controllers.threshold import ThresholdController
from gui.controllers.training import TrainingController
from gui.controllers.workspace import WorkspaceController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState


class ModelControllers:
    """The controllers that exist once per `ModelState`."""

    def __init__(
        self, state: AppState, model: ModelState, notices: NoticeController, workspace: WorkspaceController
    ) -> None:
        self.model = model
        self.training = TrainingController(state, model, notices, workspace)
        self.thresholds = ThresholdController(state, model, notices)
        self.batch_prediction = BatchPredictionController(state, model, notices)
        self.prediction = PredictionController(state, model, notices)
        self.scoring = MaskScoringController(state, model)
