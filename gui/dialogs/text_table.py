"""A read-only table of plain text, and the dialog that lists skipped files."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt
from PySide6.QtWidgets import QAbstractItemView, QTableView, QWidget

from engine.types.dataset import SkippedFile, get_relative_name
from gui.dialogs.dialog import Dialog
from gui.theme.text import ALIGN_LEFT, capitalize_first, create_label, format_count, format_tooltip
from gui.widgets.controls import create_column
from gui.widgets.gallery import ModelIndex

_ROOT_INDEX = QModelIndex()


class TextTable(QTableView):
    def __init__(self, **column_widths: int) -> None:
        """Create a column for each `title=width` argument, in pixels. The last column stretches."""
        super().__init__()
        self.row_model = _TextTableModel(list(column_widths), self)
        self.setObjectName("listing")
        self.setModel(self.row_model)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(ALIGN_LEFT)
        for section, width in enumerate(column_widths.values()):
            self.setColumnWidth(section, width)


class _TextTableModel(QAbstractTableModel):
    def __init__(self, column_titles: list[str], parent: QObject) -> None:
        super().__init__(parent)
        self._column_titles = column_titles
        self.texts: Sequence[Sequence[str]] = ()

    def set_rows(self, texts: Sequence[Sequence[str]]) -> None:
        self.beginResetModel()
        self.texts = texts
        self.endResetModel()

    def rowCount(self, parent: ModelIndex = _ROOT_INDEX) -> int:
        return len(self.texts)

    def columnCount(self, parent: ModelIndex = _ROOT_INDEX) -> int:
        return len(self._column_titles)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        text = self.texts[index.row()][index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(text)
        return text if role == Qt.ItemDataRole.DisplayRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._column_titles[section] if is_title else None


class SkippedDialog(Dialog):
    def __init__(self, parent: QWidget, skipped_files: Sequence[SkippedFile], root_directory: Path) -> None:
        super().__init__(parent, "Skipped files")
        self.table = TextTable(File=260, Reason=100)
        self.table.row_model.set_rows(
            [
                (get_relative_name(root_directory, file.path), capitalize_first(file.reason))
                for file in skipped_files
            ]
        )
        text = f"{format_count(len(skipped_files), 'file')} could not be used. The rest were not affected."
        self.set_content(
            create_column(
                create_label(text if skipped_files else "Nothing was skipped."), self.table, spacing=10
            ),
            close="Close",
        )
        self.resize(860, 420)
