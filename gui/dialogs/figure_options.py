"""The figure dialog's controls for choosing panels and the spaces to compare."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from engine.export.figures.style import MAX_COMPARED_SPACES
from gui.dialogs import files
from gui.main_window import MainWindow
from gui.widgets.controls import create_button, create_column, create_row, create_text_button, wrap_layout

_COLUMN_COUNT = 2


class PanelChooser(QWidget):
    """A checkbox for each panel that `FigureStyle.panels` can name."""

    def __init__(self, levels: Sequence[int], has_masks: bool, on_changed: Callable[[], object]) -> None:
        super().__init__()
        titles: dict[str | int, str] = {"original": "Photo"}
        titles |= {level: f"K = {level}" for level in levels}
        titles["fused"] = "Fused map"
        if has_masks:
            titles["truth"], titles["errors"] = "Ground truth", "Errors"
        self.checkboxes = {panel: QCheckBox(title) for panel, title in titles.items()}
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for index, checkbox in enumerate(self.checkboxes.values()):
            layout.addWidget(checkbox, index // _COLUMN_COUNT, index % _COLUMN_COUNT)
            checkbox.toggled.connect(lambda _: on_changed())

    @property
    def panels(self) -> tuple[str | int, ...]:
        return tuple(panel for panel, checkbox in self.checkboxes.items() if checkbox.isChecked())

    def set_panels(self, panels: Collection[str | int]) -> None:
        for panel, checkbox in self.checkboxes.items():
            with QSignalBlocker(checkbox):
                checkbox.setChecked(panel in panels)


class SpaceList(QWidget):
    """An editable name for each of the window's spaces, and then for each space file that the user adds."""

    def __init__(self, window: MainWindow, names: Sequence[str], on_changed: Callable[[], object]) -> None:
        super().__init__()
        self._window, self._on_changed = window, on_changed
        self.name_edits: dict[QLineEdit, Path | None] = {}
        self.add_button = create_button("Add a space…", self._add_file)
        self._layout = create_column(self.add_button, spacing=4)
        self.setLayout(self._layout)
        for name in names:
            self._add_row(name, None)

    @property
    def names(self) -> list[str]:
        return [edit.text().strip() or edit.placeholderText() for edit in self.name_edits]

    @property
    def paths(self) -> list[Path]:
        return [path for path in self.name_edits.values() if path]

    def _add_row(self, name: str, path: Path | None) -> None:
        edit = QLineEdit(name, placeholderText=name)
        edit.setAccessibleName(f"Name of {name}")
        edit.textChanged.connect(lambda _: self._on_changed())
        row_layout = create_row(edit)
        row = wrap_layout(row_layout)
        if path:
            row_layout.addWidget(create_text_button("Remove", partial(self._remove_row, row, edit)))
        self._layout.insertWidget(len(self.name_edits), row)
        self.name_edits[edit] = path
        self.add_button.setVisible(len(self.name_edits) < MAX_COMPARED_SPACES)

    def _add_file(self) -> None:
        for path in files.ask_space(self._window, "Add a space to the comparison"):
            self._add_row(path.stem, path)
            self._on_changed()

    def _remove_row(self, row: QWidget, edit: QLineEdit) -> None:
        del self.name_edits[edit]
        self._layout.removeWidget(row)
        row.deleteLater()
        self.add_button.show()
        self._on_changed()
