"""The dialog that resolves ambiguities in a dataset's read options, with a live preview."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QRadioButton, QWidget

from engine.datasets.preview import DatasetPreview, preview_dataset
from engine.io.text_encoding import CODE_PAGES
from engine.types.read_options import FROM_DIRECTORIES, FROM_PHOTOS, AmbiguousError, OptionChoice
from engine.utils.errors import Cancelled, RegionlensError
from gui.controllers.datasets import ReadOptionsRequest
from gui.dialogs import files
from gui.dialogs.dialog import Dialog, create_form_layout
from gui.dialogs.text_table import TextTable
from gui.main_window import MainWindow
from gui.theme.text import capitalize_first, create_label, escape_mnemonic
from gui.widgets.controls import ChoiceBox, create_button, create_column, create_row, wrap_layout
from gui.widgets.job_bar import JobBar
from gui.widgets.messages import strip_option_hints
from gui.workers.workload import is_large_source

_JOB_KIND = "reading"

_SEPARATORS = {"Semicolons": "semicolon", "Commas": "comma", "Spaces": "space", "Bars": "bar", "None": "none"}
_KEYWORD_SOURCES = {
    "The photos and their sidecars": FROM_PHOTOS,
    "The folders’ names": FROM_DIRECTORIES,
}
_OPTION_TITLES = {
    "keywords_from": "Keywords from",
    "image_column": "Photo column",
    "keyword_column": "Keyword column",
    "separator": "Separator",
    "encoding": "Encoding",
}


class ReadOptionsDialog(Dialog):
    def __init__(self, window: MainWindow, request: ReadOptionsRequest) -> None:
        super().__init__(window, f"Read options: {Path(request.source).name}")
        self._window, self._request, self._jobs = window, request, window.session.jobs
        self._options, self._columns = request.options, request.columns
        self._asked_questions: set[str] = set()
        self._source_choices: tuple[OptionChoice, ...] = ()
        self.answers: dict[OptionChoice, QRadioButton] = {}
        self.fields = {
            name: ChoiceBox(title, (), partial(self._on_option_chosen, name), min_characters=22)
            for name, title in _OPTION_TITLES.items()
        }
        self.fields["keywords_from"].setEnabled(Path(request.source).is_dir())
        self.table = TextTable(Photo=280, Split=60, Keywords=100)
        self.description_label = create_label(wrap=True)
        self.description_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.open_button = create_button("Open", self._open_dataset, primary=True)
        self._question_layout = create_column(spacing=12)
        form_rows: list[tuple[str, QWidget]] = [
            (_OPTION_TITLES[name], field) for name, field in self.fields.items()
        ]
        self.directory_button = create_button("Choose a folder…", self._choose_directory)
        form_rows.append(("Photo folder", self.directory_button))
        job_bar = JobBar(self._jobs, lambda kind: kind == _JOB_KIND)
        form_layout = create_row(
            create_form_layout(*form_rows[1:4]), create_form_layout(form_rows[0], *form_rows[4:]), spacing=24
        )
        self.set_content(
            create_column(
                self._question_layout, form_layout, self.table, job_bar, self.description_label, spacing=12
            ),
            self.open_button,
        )
        self.resize(820, 600)
        self.finished.connect(lambda: self._jobs.discard_jobs(_JOB_KIND))
        self._start_preview()

    def _on_option_chosen(self, option: str) -> None:
        self._update_options(**{option: self.fields[option].value})

    def _choose_directory(self) -> None:
        for directory in files.ask_paths(self._window, "The folder of the photos", files.Mode.Directory):
            self._update_options(photos_in=str(directory))

    def _on_answer_chosen(self, choice: OptionChoice, choices: tuple[OptionChoice, ...]) -> None:
        # The choices of one question may set different options, so clear the previous answer. Clear only
        # values that this question set, which preserves an earlier choice of file.
        cleared_options = {
            other.option: None for other in choices if getattr(self._options, other.option) == other.value
        }
        self._update_options(**cleared_options | {choice.option: choice.value})

    def _update_options(self, **options: str | None) -> None:
        self._options = replace(self._options, **options)
        self._start_preview()

    def _start_preview(self) -> None:
        self.open_button.setEnabled(False)
        self._show_options()
        source = Path(self._request.source)
        use_process = partial(is_large_source, source)
        task = partial(preview_dataset, source, self._options, self._window.state.options.cache)
        self._jobs.start_job(
            _JOB_KIND,
            "Preview",
            task,
            self._on_preview_ready,
            self._on_preview_failed,
            use_process=use_process,
        )

    def _show_options(self) -> None:
        columns = {name: name for name in self._columns}
        values_by_option = {
            "keywords_from": _KEYWORD_SOURCES
            | {
                choice.value: choice.value
                for choice in self._source_choices
                if choice.value != FROM_DIRECTORIES
            },
            "image_column": columns,
            "keyword_column": columns,
            "separator": _SEPARATORS,
            "encoding": {f"{script} ({name})": name for name, script in CODE_PAGES.items()},
        }
        for option, field in self.fields.items():
            value, known_values = getattr(self._options, option), values_by_option[option]
            custom_value = {value: value} if value and value not in known_values.values() else {}
            field.set_options([("Automatic", None), *(known_values | custom_value).items()])
            field.set_value(value)

    def _on_preview_ready(self, preview: DatasetPreview) -> None:
        self._columns, self._source_choices = (
            preview.columns or self._columns,
            preview.alternatives or self._source_choices,
        )
        self._show_options()
        self.table.row_model.set_rows(
            [(name, split or "", "  ·  ".join(words)) for name, words, split in preview.rows]
        )
        self.description_label.setText(
            strip_option_hints(" ".join((*preview.description_lines, self._request.truth)))
        )
        self.open_button.setEnabled(True)

    def _on_preview_failed(self, error: Exception) -> None:
        self.table.row_model.set_rows(())
        if (
            isinstance(error, AmbiguousError)
            and error.choices
            and error.question not in self._asked_questions
        ):
            self._add_question(error)
        elif isinstance(error, RegionlensError | Cancelled):
            self.description_label.setText(strip_option_hints(getattr(error, "question", str(error))))
        else:
            self._window.state.failed.emit(error)

    def _add_question(self, error: AmbiguousError) -> None:
        """Add radio buttons for the choices of `error`, and preview the most likely one at once."""
        self._asked_questions.add(error.question)
        group_layout = create_column(
            create_label(
                error.question.replace(self._request.source, Path(self._request.source).name), wrap=True
            )
        )
        choices = error.choices[: error.likely]
        for choice in choices:
            self.answers[choice] = radio_button = QRadioButton(escape_mnemonic(_format_choice(choice)))
            radio_button.clicked.connect(
                lambda _=False, choice=choice: self._on_answer_chosen(choice, choices)
            )
            group_layout.addWidget(radio_button)
        self._question_layout.addWidget(wrap_layout(group_layout))
        self.answers[choices[0]].click()

    def _open_dataset(self) -> None:
        reopen, options = self._request.reopen, self._options
        self.accept()
        reopen(read_options=options)


def _format_choice(choice: OptionChoice) -> str:
    if choice.value in _KEYWORD_SOURCES.values():
        return capitalize_first(choice.preview)
    is_preview_sufficient = choice.option in ("separator", "encoding")
    return (choice.preview if is_preview_sufficient else f"{choice.value[:60]}:   {choice.preview}")[:120]
