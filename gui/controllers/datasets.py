"""Opening datasets and dropped files."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine.datasets.load import load_dataset, load_photos
from engine.datasets.manifest import MANIFEST_EXTENSIONS, NoPhotosFoundError
from engine.inference.space_file import SPACE_SUFFIX
from engine.models.method import Method
from engine.types.dataset import Dataset
from engine.types.read_options import FROM_DIRECTORIES, AmbiguousError, ReadOptions
from engine.utils.errors import RegionlensError
from engine.workspace.settings import DatasetSettings
from engine.workspace.workspace import Workspace
from gui.controllers.browser import BrowserController, set_current_photo
from gui.controllers.notices import NoticeController
from gui.controllers.review import ReviewController
from gui.controllers.training import TrainingController, clear_model_state
from gui.controllers.workspace import WorkspaceController
from gui.state.app_state import AppState
from gui.state.updates import batch_updates
from gui.state.values import Notice, NoticeAction
from gui.workers import tasks
from gui.workers.workload import is_large_source


class ReadOptionsRequest(NamedTuple):
    """The arguments of the dialog in which the user checks or changes a dataset's read options."""

    source: str
    options: ReadOptions
    reopen: Callable[..., None]  # `open_dataset`, with all arguments bound except the read options.
    columns: tuple[str, ...] = ()
    truth: str = ""


class RecentDataset(NamedTuple):
    """How this user last opened a dataset. It applies where the dataset has no settings of its own."""

    method: Method | None = None
    space: Path | None = None  # The file that the space was opened from or saved to.
    read_options: ReadOptions = ReadOptions()


class DatasetController:
    def __init__(
        self,
        state: AppState,
        training: TrainingController,
        review: ReviewController,
        browser: BrowserController,
        notices: NoticeController,
        workspace: WorkspaceController,
    ) -> None:
        self._state, self._jobs = state, state.jobs
        self._training, self._review, self._browser = training, review, browser
        self._notices, self._ground_truth_description = notices, ""
        self._workspace = workspace
        # Set by the window to a function that reads its preferences.
        self.get_recent_dataset: Callable[[str], RecentDataset] = lambda _: RecentDataset()
        # Set by the window to a function that opens the read options dialog.
        self.ask_read_options: Callable[[ReadOptionsRequest], object] | None = None

    def open_dataset(
        self,
        source: str,
        space: Path | None = None,
        threshold: float | None = None,
        *,
        method: Method | None = None,
        read_options: ReadOptions | None = None,
    ) -> None:
        """Load `source` in the background as it was left. Each other argument overrides a saved setting.

        The current dataset stays open if loading fails. A dataset with no saved method gets the current one.
        """
        source = source if source == "demo" else str(Path(source).expanduser().absolute())
        self._jobs.start_job(
            "open",
            f"Opening {Path(source).name}",
            self._workspace.make_open_task(source),
            partial(self._load_dataset, source, space, threshold, method, read_options),
            use_process=False,
        )

    def _load_dataset(
        self,
        source: str,
        space: Path | None,
        threshold: float | None,
        method: Method | None,
        read_options: ReadOptions | None,
        workspace: Workspace,
    ) -> None:
        title, recent = f"Opening {Path(source).name}", self.get_recent_dataset(source)
        saved = workspace.settings
        if not workspace.has_settings:
            saved = DatasetSettings(recent.method, read_options=recent.read_options)
        options = read_options or saved.read_options

        def on_failed(error: Exception) -> None:
            # Saved read options may no longer match the file, so the user must be able to change them.
            is_recoverable = isinstance(error, AmbiguousError | NoPhotosFoundError) or options.to_keywords()
            if (
                self.ask_read_options
                and is_recoverable
                and isinstance(error, RegionlensError)
                and Path(source).exists()
            ):
                self.ask_read_options(
                    ReadOptionsRequest(
                        source, options, partial(self.open_dataset, source, space, threshold, method=method)
                    )
                )
            else:
                self._state.failed.emit(error)

        def on_loaded(dataset: Dataset) -> None:
            task = partial(tasks.prepare_dataset, dataset, workspace)
            self._jobs.start_job("open", title, task, on_prepared, use_process=False)

        def on_prepared(result: tasks.PreparedDataset) -> None:
            known_method = method or saved.method
            with batch_updates(self._state):
                self._set_dataset(source, result, known_method or self._state.main_model.method, saved)
                self._workspace.set_workspace(workspace, replace(saved, read_options=options), result.dataset)
            self._report_read_options(
                result, is_auto_detected=read_options is None and not options.to_keywords()
            )
            self._training.load_initial_space(
                space, threshold, is_method_known=bool(known_method), saved_path=recent.space
            )

        # `prepare_dataset` applies the review, so stored masks are neither read twice nor pickled.
        cache = self._state.options.cache
        task = partial(load_dataset, source, **options.to_keywords(), cache=cache, apply_review=False)
        self._jobs.start_job(
            "open", title, task, on_loaded, on_failed, use_process=partial(is_large_source, Path(source))
        )

    def edit_read_options(self) -> None:
        """Open the read options dialog for the current dataset."""
        if (dataset := self._state.dataset) and self.ask_read_options:
            origin, reopen = dataset.origin, partial(self.open_dataset, self._state.source)
            self.ask_read_options(
                ReadOptionsRequest(
                    str(dataset.source),
                    origin.options,
                    reopen,
                    origin.columns,
                    self._ground_truth_description,
                )
            )

    def open_dropped_paths(self, paths: Sequence[Path]) -> None:
        first_path = paths[0]
        if first_path.suffix.lower() == SPACE_SUFFIX:
            self._training.open_space(first_path)
        elif len(paths) == 1 and (first_path.is_dir() or first_path.suffix.lower() in MANIFEST_EXTENSIONS):
            self.open_dataset(str(first_path))
        elif self._state.dataset:
            task = partial(load_photos, list(paths), cache=self._state.options.cache)
            self._jobs.start_job(
                "drop",
                "Reading photos",
                task,
                self._on_photos_dropped,
                use_process=partial(is_large_source, *paths),
            )
        else:
            self._state.failed.emit(
                RegionlensError("Open a folder or the demo first: labelling photos needs a vocabulary.")
            )

    def _set_dataset(
        self, source: str, prepared: tasks.PreparedDataset, method: Method, settings: DatasetSettings
    ) -> None:
        state, photo_count = self._state, len(prepared.dataset.photos)
        indices = (
            index
            for index, photo in enumerate(prepared.dataset.photos)
            if photo.name == settings.current_photo
        )
        self._jobs.discard_jobs("drop")
        self._review.set_review(prepared.review)
        with batch_updates(state):
            for model in state.models:
                model.jobs.discard_jobs("space")
                clear_model_state(state, model)
            state.reset_fields(
                AppState.external_photos,
                AppState.navigation_history,
                AppState.query,
                AppState.photo_subset,
                AppState.selected_word,
                AppState.notices,
            )
            state.source, state.dataset, state.ground_truth = source, prepared.dataset, prepared.ground_truth
            state.word_counts = prepared.word_counts
            state.excluded_words = frozenset(prepared.review.left_out)
            state.listed_indices, state.main_model.method = range(photo_count), method
            state.new_photo_indices = prepared.new_photo_indices
            set_current_photo(state, next(indices, 0 if photo_count else None))
        # Otherwise each full garbage collection traverses every photo, which visibly stalls the window.
        gc.freeze()

    def _report_read_options(self, prepared: tasks.PreparedDataset, is_auto_detected: bool) -> None:
        origin, self._ground_truth_description = prepared.dataset.origin, prepared.truth_description
        details_action = NoticeAction("Read options…", self.edit_read_options)
        if origin.alternatives and not prepared.word_counts:
            actions = [
                NoticeAction(
                    "Use the folders’ names"
                    if alternative.value == FROM_DIRECTORIES
                    else f"Use {alternative.value}…",
                    partial(
                        self.open_dataset,
                        self._state.source,
                        read_options=replace(origin.options, keywords_from=alternative.value),
                    ),
                )
                for alternative in origin.alternatives[-2:]
            ]
            text = f"These photos have no keywords. They could come from {origin.alternatives[-1].preview}."
            self._notices.show_notice(Notice("reading", text, tuple(actions)))
        elif prepared.truth_description and not prepared.ground_truth:
            self._notices.show_notice(Notice("reading", prepared.truth_description, (details_action,)))
        elif is_auto_detected and not origin.is_plain:
            self._notices.show_notice(
                Notice("reading", " ".join(origin.description_lines[:2]), (details_action,))
            )
        elif self._state.source != "demo":
            self._state.status_message.emit(origin.description_lines[0])

    def _on_photos_dropped(self, dropped: Dataset) -> None:
        self._browser.open_external_photos(dropped.photos)
        if dropped.skipped:
            reasons = "\n".join(
                f"{skipped_file.path.name}: {skipped_file.reason}" for skipped_file in dropped.skipped[:10]
            )
            self._state.failed.emit(RegionlensError(f"Some files cannot be used.\n{reasons}"))
