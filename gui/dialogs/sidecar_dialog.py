"""The dialog that writes words to XMP sidecars or removes suggestions, always after a dry run."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from engine.export import dispatch
from engine.io.tags import PREDICTION_BRANCH, SUGGESTION_SUFFIX, is_prediction
from engine.types.dataset import get_relative_name
from engine.utils.errors import Cancelled
from gui.dialogs.dialog import Dialog, create_form_layout
from gui.dialogs.scope import ScopeBox
from gui.dialogs.text_table import TextTable
from gui.main_window import MainWindow
from gui.theme.text import capitalize_first, create_label, format_count
from gui.widgets.controls import ChoiceBox, create_button, create_column
from gui.widgets.job_bar import JobBar

if TYPE_CHECKING:
    from engine.export.sidecars import SidecarChange

_JOB_KIND = "sidecars"
_ACTION_PARTICIPLES = {"create": "created", "update": "updated", "delete": "deleted", "skip": "left alone"}
_SUGGEST_MODE, _DECISIONS_MODE, _REMOVE_MODE = "suggest", "decisions", "remove"
_MODE_TITLES = {
    _SUGGEST_MODE: "Write review decisions and suggestions",
    _DECISIONS_MODE: "Write accepted words only, and no suggestions",
    _REMOVE_MODE: "Remove all suggestions",
}
_INSTRUCTIONS = (
    "Accepted words become ordinary keywords, and rejected ones are taken out. Suggestions go under a "
    "“regionlens” branch and are never learned from. The photos themselves are not changed. "
    "Have your photo manager save its metadata to the files first, then close it."
)


class SidecarDialog(Dialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "XMP sidecars")
        self._state, self._jobs = window.state, window.session.jobs
        mode_options = [
            (text, mode)
            for mode, text in _MODE_TITLES.items()
            if mode != _SUGGEST_MODE or self._state.main_model.study
        ]
        self.mode_box = ChoiceBox("Action", mode_options, self._start_preview)
        self.scope_box = ScopeBox(self._state, self._start_preview, default_to_all=True)
        self.table = TextTable(Sidecar=260, Change=90, Words=100)
        self.summary_label = create_label(wrap=True)
        self.write_button = create_button("Write", lambda: self._start_update(dry_run=False), primary=True)
        form_layout = create_form_layout(("Action", self.mode_box), ("Photos", self.scope_box))
        job_bar = JobBar(self._jobs, lambda kind: kind == _JOB_KIND)
        body = create_column(
            form_layout,
            create_label(_INSTRUCTIONS, "muted", wrap=True),
            self.table,
            job_bar,
            self.summary_label,
            spacing=10,
        )
        self.set_content(body, self.write_button, close="Close")
        self.resize(820, 540)
        self.finished.connect(lambda: self._jobs.discard_jobs(_JOB_KIND))
        self._start_preview()

    def _start_preview(self) -> None:
        self.table.row_model.set_rows(())
        self._start_update(dry_run=True)

    def _start_update(self, *, dry_run: bool) -> None:
        state, photos = self._state, self.scope_box.photos
        mode, study = self.mode_box.value, state.main_model.study
        request = (
            dispatch.ExportRequest(study, photos, state.main_model.threshold)
            if study and mode == _SUGGEST_MODE
            else photos
        )
        task = partial(
            dispatch.update_sidecars,
            request,
            mode,
            state.dataset.cache if state.dataset else None,
            dry_run,
        )
        self.write_button.setEnabled(False)
        self.write_button.setText("Remove" if mode == _REMOVE_MODE else "Write")
        self.summary_label.setText("")
        title = "Preview" if dry_run else "Writing"
        self._jobs.start_job(
            _JOB_KIND, title, task, partial(self._on_update_finished, dry_run), self._on_update_failed
        )

    def _on_update_finished(self, dry_run: bool, changes: list["SidecarChange"]) -> None:
        assert self._state.dataset
        root_directory = self._state.dataset.root
        self.table.row_model.set_rows(
            [
                (
                    get_relative_name(root_directory, change.path),
                    capitalize_first(change.action),
                    _describe_change(change),
                )
                for change in changes
            ]
        )
        action_counts = Counter(change.action for change in changes)
        summary = ", ".join(
            f"{format_count(count, 'sidecar')} {_ACTION_PARTICIPLES[action]}"
            for action, count in action_counts.items()
        )
        if not changes:
            self.summary_label.setText("There is nothing to change.")
        else:
            self.summary_label.setText(
                f"Nothing is written yet. If you go on: {summary}." if dry_run else f"Done: {summary}."
            )
        if self._state.source == "demo":
            self.summary_label.setText(
                "A preview only: the demo's folder is part of the program, and is not written to."
            )
        else:
            self.write_button.setEnabled(dry_run and action_counts["skip"] < len(changes))

    def _on_update_failed(self, error: Exception) -> None:
        self.summary_label.setText("Cancelled." if isinstance(error, Cancelled) else "Stopped.")
        self._state.failed.emit(error)


def _describe_change(change: "SidecarChange") -> str:
    parts = []
    for sign, words in (("+", change.added), ("−", change.removed)):
        predictions = [word for word in words if is_prediction(word.split("|"))]
        if keywords := [word for word in words if word not in predictions]:
            parts.append(f"{sign} keywords: {', '.join(keywords)}")
        leaf_names = (word.rpartition("|")[2].removesuffix(SUGGESTION_SUFFIX) for word in predictions)
        if suggestions := [word for word in dict.fromkeys(leaf_names) if word != PREDICTION_BRANCH]:
            parts.append(f"{sign} suggestions: {', '.join(suggestions)}")
    return "    ".join(filter(None, [*parts, change.field_summary]))
