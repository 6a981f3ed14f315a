"""The dialog that exports predicted words and masks."""

from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QCheckBox

from engine.export import dispatch
from gui.dialogs import files
from gui.dialogs.dialog import Dialog, create_form_layout
from gui.dialogs.scope import ScopeBox
from gui.main_window import MainWindow
from gui.theme.text import create_label
from gui.widgets.controls import ChoiceBox, create_button, create_column


class _ExportFormat(NamedTuple):
    title: str
    description: str
    default_name: str = ""  # Empty for a format that is written to a directory.
    name_filter: str = ""


_FORMATS = {
    "csv": _ExportFormat(
        "CSV", "A row for each photo and word, for a spreadsheet.", "words.csv", "CSV (*.csv)"
    ),
    "json": _ExportFormat(
        "JSON", "Each photo's words and each segment's label.", "words.json", "JSON (*.json)"
    ),
    "masks": _ExportFormat("Label maps", "An indexed PNG for each photo at full size, and classes.txt."),
    "coco": _ExportFormat("COCO", "A run-length mask for each photo and word.", "coco.json", "JSON (*.json)"),
}


class ResultsDialog(Dialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "Export words and masks")
        self._window, state = window, window.state
        assert state.main_model.space
        self.scope_box = ScopeBox(state, default_to_all=True)
        self.format_box = ChoiceBox(
            "Format", [(entry.title, name) for name, entry in _FORMATS.items()], self._on_format_chosen
        )
        self._description_label = create_label(role="muted")
        self.known_words_checkbox = QCheckBox("Only a photo’s own keywords, where it has any")
        method = state.main_model.space.method
        method_label = create_label(f"{method}, {method.threshold_name} {state.main_model.threshold:.4g}")
        form_layout = create_form_layout(
            ("Photos", self.scope_box),
            ("Format", self.format_box),
            ("", self._description_label),
            ("", self.known_words_checkbox),
            ("Method", method_label),
        )
        self.export_button = create_button("Export…", self._export_results, primary=True)
        self.set_content(create_column(form_layout), self.export_button)
        self.setMinimumWidth(520)
        self._on_format_chosen()

    def _on_format_chosen(self) -> None:
        self._description_label.setText(_FORMATS[self.format_box.value].description)
        self.known_words_checkbox.setEnabled(self.format_box.value != "csv")  # CSV has no regions.

    def _export_results(self) -> None:
        state = self._window.state
        study = state.main_model.study
        assert study
        request = dispatch.ExportRequest(
            state.apply_refinement(study) if self.format_box.value in ("masks", "coco") else study,
            self.scope_box.photos,
            state.main_model.threshold,
            known_words=self.known_words_checkbox.isChecked(),
        )
        task = partial(dispatch.write_results, request, self.format_box.value)
        export_format = _FORMATS[self.format_box.value]
        if files.start_export(self._window, task, export_format.default_name, export_format.name_filter):
            self.accept()
