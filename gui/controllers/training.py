"""Loading, training and saving a space."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine.analysis.study import Study
from engine.analysis.suggestions import count_training_keywords
from engine.inference.renaming import apply_renames, revert_renames
from engine.inference.space import Space
from engine.models.method import Method
from engine.training.mask_keywords import can_learn_from_masks, has_training_masks
from engine.utils.errors import Cancelled, RegionlensError, WeightsError
from engine.visualization.colors import get_custom_colors, get_word_colors
from engine.workspace.changes import find_unlisted_words
from gui.controllers.downloads import DOWNLOAD_TOPIC, confirm_download
from gui.controllers.notices import BLOCKING_TOPIC, RETRY_ACTION, NoticeController
from gui.controllers.workspace import WorkspaceController
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction
from gui.workers import tasks
from gui.workers.execution import Task

_OPEN_SPACE_ACTION = NoticeAction("Open a space…", "open_space")
_TRAIN_AGAIN_ACTION = RETRY_ACTION._replace(text="Train again")


class _ModelSnapshot(NamedTuple):
    space: Space
    path: Path | None
    threshold: float
    trained_decision_count: int


class TrainingController:
    def __init__(
        self, state: AppState, model: ModelState, notices: NoticeController, workspace: WorkspaceController
    ) -> None:
        self._state, self._model, self._jobs, self._notices = state, model, model.jobs, notices
        self._workspace, self._is_main = workspace, model is state.main_model
        self._snapshots: dict[Method, _ModelSnapshot] = {}  # Restored when switching back to a method.
        self._initial_threshold: float | None = None
        self._failed_method: Method | None = None  # The last method that could not be trained.

    def clear_space(self) -> None:
        self._snapshots.clear()
        clear_model_state(self._state, self._model)

    def load_initial_space(
        self, path: Path | None, threshold: float | None, *, is_method_known: bool, saved_path: Path | None
    ) -> None:
        """Open the space at `path`, or else restore, find or train one, for a newly opened dataset.

        Args:
            path: A space file that overrides the stored space.
            threshold: Overrides the stored threshold.
            is_method_known: If false, a stored space of any method is restored.
            saved_path: The file to which this user last saved the dataset's space.
        """
        self._snapshots.clear()
        self._initial_threshold, self._failed_method = threshold, None
        if path:
            self.open_space(path)
        else:
            self._find_space(self._model.method if is_method_known else None, saved_path)

    def open_space(self, path: Path) -> None:
        if not self._state.dataset:
            self._state.failed.emit(RegionlensError("Open the photos first, and then their space."))
            return

        def on_finished(space: Space) -> None:
            if self._is_main:
                self._workspace.set_threshold(space.method, None)
                self._workspace.forget_word_thresholds(space.method)
                if space.mask_adapter and space.mask_adapter.has_ground_truth:
                    self._workspace.set_use_masks(True)
            self._use_new_space(space, path.absolute())

        def on_failed(error: Exception) -> None:
            self._on_failed(Cancelled())
            self._state.failed.emit(error)

        task = partial(tasks.read_space, path, self._state.dataset)
        self._jobs.start_job("space", f"Opening {path.name}", task, on_finished, on_failed, use_process=False)

    def switch_method(self, method: Method) -> None:
        state, model = self._state, self._model
        with batch_updates(state):
            model.method = method
            self._notices.dismiss_notice(BLOCKING_TOPIC)
        self._failed_method = None
        self._jobs.discard_jobs("space")
        state.jobs.discard_jobs(DOWNLOAD_TOPIC)
        self._notices.dismiss_notice(DOWNLOAD_TOPIC)
        if not state.dataset or (model.space and model.space.method == method):
            return
        if method in self._snapshots:
            self.use_space(*self._snapshots[method])
        else:
            self._find_space(method)

    def _find_space(self, stored_method: Method | None, saved_path: Path | None = None) -> None:
        """Use an existing space, and train only if there is none. A comparison needs an up-to-date space."""
        dataset, method, cache = self._state.dataset, self._model.method, self._state.options.cache
        assert dataset
        find_stored_space = self._workspace.make_space_task(stored_method) if self._is_main else None
        # A cached or bundled space has learned neither from masks nor from unlisted words.
        needs_training = self.uses_masks(method) or bool(self._find_unlisted_words(method))

        def find_space() -> tasks.FoundSpace:
            if find_stored_space:
                found = tasks.find_existing_space(find_stored_space, dataset, method, cache, saved_path)
                is_usable = found.is_stored or found.path or not needs_training
                return found if is_usable else found._replace(space=None)
            if needs_training:
                return tasks.FoundSpace(None)
            return tasks.FoundSpace(tasks.load_cached_space(dataset, method, cache))

        def on_finished(found: tasks.FoundSpace) -> None:
            space, path, is_stored, error_message = found
            if space:
                (self.use_space if is_stored else self._use_new_space)(space, path)
            elif error_message:
                self._on_failed(RegionlensError(error_message), _TRAIN_AGAIN_ACTION)
            else:
                self.train_space()

        self._jobs.start_job(
            "space", f"Opening {method}", find_space, on_finished, self._on_failed, use_process=False
        )

    def can_use_masks(self, method: Method) -> bool:
        dataset, truth = self._state.dataset, self._state.ground_truth
        return bool(dataset and truth and can_learn_from_masks(method) and has_training_masks(dataset, truth))

    def uses_masks(self, method: Method) -> bool:
        """Return whether training `method` learns from the dataset's ground-truth masks."""
        return self._workspace.settings.use_masks and self.can_use_masks(method)

    def toggle_use_masks(self) -> None:
        self._workspace.set_use_masks(not self._workspace.settings.use_masks)
        self.train_space()

    def _find_unlisted_words(self, method: Method) -> list[str]:
        """List the zero-shot entries that a new space of `method` inherits from its predecessor."""
        state, snapshot = self._state, self._snapshots.get(method)
        if not (state.dataset and method.supports_zero_shot):
            return []
        space = apply_renames(snapshot.space, state.dataset) if snapshot else self._model.space
        if not (space and space.label_snapshot):  # A preliminary space has only the dataset's words.
            return []
        return find_unlisted_words(space, state.dataset, state.excluded_words)

    def train_space(self, method: Method | None = None) -> None:
        """Train with `method` (default: the selected one). With no training data, show only segments."""
        state, model, method = self._state, self._model, method or self._model.method
        if not (dataset := state.dataset):
            return
        words = [*dataset.words, *self._find_unlisted_words(method)]
        if dataset.training or (words and method.supports_zero_shot) or self.uses_masks(method):
            inputs = dataset.photos, [*state.word_counts, *words]
            start_training = partial(self._start_training, method)
            confirm_download(
                state,
                self._notices,
                method,
                inputs,
                "Computing text embeddings",
                start_training,
                self._revert_method,
            )
            return
        if model.space and model.space.method == method:
            state.status_message.emit("No training photo has a keyword, so the current space is kept.")
            return
        self._jobs.discard_jobs("space")
        self._save_snapshot()
        with batch_updates(state):
            self._notices.dismiss_notice(BLOCKING_TOPIC)
            clear_model_state(state, model)
            model.method = method
            model.segmentation_method = replace(method)  # A copy, because fields compare by identity.

    def _revert_method(self) -> None:
        if self._model.space:
            with batch_updates(self._state):
                self._model.method = self._model.space.method

    def _start_training(self, method: Method) -> None:
        state = self._state
        if not state.dataset:
            return
        with batch_updates(state):
            self._model.method = method
        words, use_masks = self._find_unlisted_words(method), self.uses_masks(method)
        task: Task = partial(tasks.generate_spaces, state.dataset, method, runtime=state.options)
        if self._model.space or words or use_masks:
            task = partial(
                tasks.train_space,
                state.dataset,
                method,
                runtime=state.options,
                words=words,
                use_masks=use_masks,
            )
        self._notices.dismiss_notice(BLOCKING_TOPIC)
        decision_count, space_counter = state.decision_count, itertools.count()

        def on_space_ready(space: Space | None) -> None:
            if space and next(space_counter):
                self._replace_space(space, decision_count)
            elif space:
                self._use_new_space(space, trained_decision_count=decision_count)

        self._jobs.start_job(
            "space", f"Training {method}", task, on_space_ready, self._on_failed, on_yielded=on_space_ready
        )

    def use_classic(self) -> None:
        self.switch_method(replace(self._failed_method or self._model.method, descriptor="classic"))

    def use_weights(self, directory: Path) -> None:
        self._state.options = replace(self._state.options, weights=directory)
        self.retry_failed_job()

    def retry_failed_job(self) -> None:
        """Retry the training or prediction that the blocking notice reports."""
        state, model = self._state, self._model
        with batch_updates(state):
            self._notices.dismiss_notice(BLOCKING_TOPIC)
            model.study = model.study and model.study.with_weights(state.options.weights)
        if self._failed_method or not model.space:
            with batch_updates(state):
                model.method = self._failed_method or model.method
            self._failed_method = None
            self.train_space()

    def save_space(self, path: Path, *, overwrite: bool) -> None:
        """Save the space, with the current thresholds and the custom colors in it."""
        state, model, original_space = self._state, self._model, self._model.space
        if not (original_space and model.study):
            return
        space = original_space.with_threshold(model.threshold).with_colors(
            get_custom_colors(original_space.word_usage)
        )

        def on_finished(_: None) -> None:
            if model.space is original_space:
                self._store_space(space)
                with batch_updates(state):
                    model.space, model.path = space, path
            state.status_message.emit(
                f"Saved {path.name} with {space.method.threshold_name} {space.threshold:g}."
            )

        task = partial(tasks.write_space, model.study.with_space(space), path, overwrite)
        self._jobs.start_job("save", f"Saving {path.name}", task, on_finished, use_process=False)

    def use_space(
        self,
        space: Space,
        path: Path | None = None,
        threshold: float | None = None,
        trained_decision_count: int | None = None,
    ) -> None:
        state, model = self._state, self._model
        self._save_snapshot()
        self._snapshots.pop(space.method, None)
        if self._initial_threshold is not None:
            self._workspace.set_threshold(space.method, self._initial_threshold)
        user_threshold = self._workspace.settings.get_threshold(space.method) if self._is_main else None
        threshold = next(value for value in (threshold, user_threshold, space.threshold) if value is not None)
        space = self._workspace.apply_colors(space)
        if self._is_main:
            space = self._workspace.settings.apply_word_thresholds(space)
        self._initial_threshold = self._failed_method = None
        assert state.dataset
        study = Study(state.dataset, space, runtime=state.options)
        with batch_updates(state):
            clear_model_state(state, model)
            model.space, model.path, model.method = study.space, path, space.method
            model.study = study
            model.colors = get_word_colors(study.space.word_usage)
            model.threshold = model.debounced_threshold = threshold
            model.curves = study.curves("validation")
            model.trained_decision_count = (
                state.decision_count if trained_decision_count is None else trained_decision_count
            )
            self._notices.dismiss_notice(BLOCKING_TOPIC)
            if self._is_main:
                state.reset_fields(
                    AppState.segment_selection,
                    AppState.evidence,
                    AppState.hover_path,
                    AppState.uncertain_point,
                )
                state.navigation_history = tuple((index, None) for index, _ in state.navigation_history)
                # The study may have respelled some keywords to match the space's.
                if study.dataset is not state.dataset:
                    state.dataset, state.word_counts = study.dataset, count_training_keywords(study.dataset)

    def reapply_renames(self, previous_renames: Mapping[str, str]) -> None:
        """Rename the space's words after `Dataset.renamed_words` changed from `previous_renames`."""
        model = self._model
        if model.space:
            space = revert_renames(model.space, previous_renames)
            if self._is_main:  # The space's thresholds follow its words.
                self._workspace.forget_word_thresholds(space.method)
            self.use_space(space, model.path, model.threshold, model.trained_decision_count)

    def _save_snapshot(self) -> None:
        model, dataset = self._model, self._state.dataset
        if model.space and dataset:
            space = revert_renames(model.space, dataset.renamed_words)  # They may be undone meanwhile.
            self._snapshots[model.space.method] = _ModelSnapshot(
                space, model.path, model.threshold, model.trained_decision_count
            )

    def _use_new_space(
        self,
        space: Space,
        path: Path | None = None,
        threshold: float | None = None,
        trained_decision_count: int | None = None,
    ) -> None:
        self._store_space(space)
        self.use_space(space, path, threshold, trained_decision_count)

    def _store_space(self, space: Space) -> None:
        """Store `space` with the dataset, unless it is preliminary or only for a comparison."""
        if self._is_main and space.label_snapshot:
            self._workspace.store_space(space)

    def _replace_space(self, space: Space, trained_decision_count: int) -> None:
        """Replace a preliminary space, keeping the selection."""
        state, model = self._state, self._model
        should_keep_threshold = model.space and model.threshold != model.space.threshold
        with batch_updates(state):
            selection = state.segment_selection
            self._use_new_space(
                space, None, model.threshold if should_keep_threshold else None, trained_decision_count
            )
            if self._is_main:
                state.segment_selection = selection and replace(selection, word=None, shows_heat_map=False)

    def _on_failed(self, error: Exception, retry_action: NoticeAction = RETRY_ACTION) -> None:
        model = self._model
        self._failed_method = model.method
        if not self._is_main:  # A notice's actions would apply to the main model.
            self._state.failed.emit(error)
        elif isinstance(error, RegionlensError) and not isinstance(error, WeightsError):
            self._notices.show_notice(Notice(BLOCKING_TOPIC, str(error), (retry_action, _OPEN_SPACE_ACTION)))
        else:
            if not model.space:
                actions = (NoticeAction("Train", "train"), _OPEN_SPACE_ACTION)
                self._notices.show_notice(Notice(BLOCKING_TOPIC, "No space is trained yet.", actions))
            self._notices.report_error(error)
        self._revert_method()


def clear_model_state(state: AppState, model: ModelState) -> None:
    """Discard the space of `model`, and all jobs and results that depend on it."""
    model.jobs.discard_jobs("changed_photos", "uncertain_points")
    model.jobs.discard_jobs("batch_prediction", "curves", "locate", "starter", "regions")
    with batch_updates(state):
        model.reset_fields(
            ModelState.space,
            ModelState.path,
            ModelState.study,
            ModelState.colors,
            ModelState.split,
            ModelState.curves,
        )
        model.reset_fields(
            ModelState.segmentation_method,
            ModelState.dataset_predictions,
            ModelState.has_all_predictions,
            ModelState.region_sweeps,
        )
        model.clear_photo()
