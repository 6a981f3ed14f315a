"""The table of per-word metrics at the current threshold."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QEvent, QItemSelectionModel, QPointF, QRect, QRectF, QSignalBlocker, Qt
from PySide6.QtGui import (
    QAction,
    QColor,
    QHelpEvent,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QRegion,
    QStandardItemModel,
)
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QLineEdit, QTableView, QToolTip

from engine.models.threshold_curves import WordMetrics
from engine.types.vocabulary import MIN_EXAMPLE_COUNT, normalize_word
from engine.visualization.colors import UNLABELED_COLOR
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.icons import draw_icon
from gui.theme.text import ALIGN_LEFT, ALIGN_RIGHT, ElidedLabel, draw_text, format_count, format_tooltip
from gui.theme.theme import get_theme
from gui.widgets.controls import create_column
from gui.widgets.glossary import describe_terms
from gui.widgets.panel import Panel

_COLUMNS = (
    (
        "Word",
        "A triangle marks a word with too few examples, and a ring one with its own threshold.",
    ),
    ("Photos", "The number of training photos that have this keyword."),
    ("Prec.", describe_terms("Precision")),
    ("Recall", describe_terms("Recall")),
    ("F1", describe_terms("F1")),
    ("IoU", describe_terms("IoU")),
    ("AP", describe_terms("AP")),
)
_IOU_SECTION, _AP_SECTION = 5, 6


class WordTable(Panel):
    watched_fields = (
        ModelState.curves,
        ModelState.threshold,
        ModelState.debounced_threshold,
        AppState.word_counts,
        AppState.excluded_words,
        AppState.selected_word,
        ModelState.space,
        ModelState.colors,
        ModelState.region_sweeps,
        ModelState.split,
        AppState.ground_truth,
        AppState.has_finished_photos,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.words: list[str] = []  # In row order.
        # The numbers last painted in each row, so that a slider step repaints only the cells that changed.
        self._painted_texts: dict[int, list[str]] = {}
        self._word_indices: dict[str, int] = {}
        self._ious: dict[str, float] = {}
        self._average_precisions: Mapping[str, float] = {}
        self._word_metrics_getter: Callable[[int], WordMetrics] | None = None
        self.search_edit = QLineEdit(placeholderText="Find a word", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Find a word")
        self.search_edit.textChanged.connect(self._update_rows)
        self.summary_label = ElidedLabel("muted", scale=0.92)
        self.table = _RowTableView(self._draw_row, self._get_tooltip)
        self.search_edit.returnPressed.connect(self.table.setFocus)
        self.table.horizontalHeader().sortIndicatorChanged.connect(self._update_rows)
        self.table.selectionModel().currentRowChanged.connect(self._on_current_row_changed)
        header_layout = create_column(self.search_edit, self.summary_label, margins=(10, 8, 10, 0), spacing=3)
        self.setLayout(
            create_column(header_layout, create_column(self.table, margins=(4, 0, 0, 0)), spacing=0)
        )

    def set_context_actions(self, *actions: QAction) -> None:
        """Set the actions of the table's context menu."""
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.table.addActions(actions)

    def get_row_values(self, word: str) -> tuple[int, *tuple[float | None, ...]]:
        """Return the example count, precision, recall, F1, IoU and AP; None where they are not measured."""
        example_count, metrics = self.state.word_counts.get(word, 0), self._get_word_metrics(word)
        if not (metrics and metrics.keyword_count):
            return example_count, None, None, None, self._ious.get(word), None
        unsupported_metrics = self.model.unsupported_metrics
        return (
            example_count,
            None if "precision" in unsupported_metrics else metrics.precision,
            None if "recall" in unsupported_metrics else metrics.recall,
            None if "f1" in unsupported_metrics else metrics.f1,
            self._ious.get(word),
            self._average_precisions.get(word),
        )

    def refresh_view(self, changed: ChangedFields) -> None:
        state = self.state
        if ModelState.curves in changed:
            self._word_indices = {
                word: index
                for index, word in enumerate(self.model.sweep.vocabulary if self.model.sweep else ())
            }
        sweep, threshold = self.model.sweep, self.model.threshold
        self._word_metrics_getter = (
            sweep.make_word_row_getter(threshold) if sweep and sweep.contains_threshold(threshold) else None
        )
        self._ious = self.model.region_sweep.ious(threshold) if self.model.region_sweep else {}
        if changed & {AppState.ground_truth, AppState.has_finished_photos}:
            self.table.setColumnHidden(_IOU_SECTION, not state.has_scorable_masks)
        if ModelState.curves in changed:
            self._average_precisions = self.model.average_precisions
            self.table.setColumnHidden(_AP_SECTION, not self.model.displayed_method.is_calibrated)
        # Rows are not sorted again while the slider moves, so that the user can follow one.
        if changed - {ModelState.threshold, AppState.selected_word}:
            self._update_rows()
            rare_count = sum(
                example_count < MIN_EXAMPLE_COUNT for example_count in state.word_counts.values()
            )
            summary_parts = [format_count(len(state.word_counts), "keyword")]
            if rare_count:
                summary_parts.append(f"{rare_count:,} rare")
            if sweep and self._average_precisions:
                summary_parts.append(f"{self.model.split} mAP {sweep.mean_average_precision:.3f}")
            elif sweep:
                summary_parts.append(f"scored on {self.model.split}")
            self.summary_label.set_text("  ·  ".join(summary_parts))
        elif AppState.selected_word in changed:
            self._sync_current_row()
        else:
            for row in self.table.get_visible_rows():
                painted_texts = self._painted_texts.get(row)
                for index, text in enumerate(self._format_row_values(self.words[row])):
                    if painted_texts and painted_texts[index] != text:
                        self.table.update_cell(row, index + 1)

    def _format_row_values(self, word: str) -> list[str]:
        example_count, *scores = self.get_row_values(word)
        return [str(example_count), *("–" if score is None else f"{score:.2f}" for score in scores)]

    def _get_word_metrics(self, word: str) -> WordMetrics | None:
        return (
            self._word_metrics_getter(self._word_indices[word])
            if self._word_metrics_getter and word in self._word_indices
            else None
        )

    def _update_rows(self) -> None:
        state, header = self.state, self.table.horizontalHeader()
        search_text = normalize_word(self.search_edit.text())
        known_words = {
            *state.word_counts,
            *state.excluded_words,
            *(self.model.space.vocabulary if self.model.space else ()),
        }
        words = sorted(
            (word for word in known_words if search_text in normalize_word(word)),
            key=lambda word: (word.casefold(), word),
        )
        section = header.sortIndicatorSection()
        is_descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        if section:
            sort_values = {word: self.get_row_values(word)[section - 1] for word in words}
            words.sort(
                key=lambda word: (
                    sort_values[word] is None,
                    (sort_values[word] or 0) * (-1 if is_descending else 1),
                )
            )
        elif is_descending:
            words.reverse()
        if words != self.words:
            self.words = words
            with QSignalBlocker(self.table.selectionModel()):
                self.table.row_model.setRowCount(len(words))
        self._sync_current_row()

    def _sync_current_row(self) -> None:
        row = self.words.index(self.state.selected_word) if self.state.selected_word in self.words else -1
        if row != self.table.currentIndex().row():
            index = self.table.row_model.index(row, 0)
            with QSignalBlocker(self.table.selectionModel()):
                self.table.selectionModel().setCurrentIndex(index, QItemSelectionModel.SelectionFlag.NoUpdate)
            self.table.scrollTo(index)
        self.table.viewport().update()

    def _on_current_row_changed(self) -> None:
        if (row := self.table.currentIndex().row()) >= 0:
            self.session.evidence.choose_word(self.words[row])

    def _draw_row(self, painter: QPainter, cell_rects: list[QRectF], row: int, dirty_region: QRegion) -> None:
        state, word, theme = self.state, self.words[row], get_theme()
        texts = self._painted_texts[row] = self._format_row_values(word)
        is_excluded = word in state.excluded_words
        if word == state.selected_word:
            painter.setPen(QColor(theme.accent if self.table.hasFocus() else theme.tint))
            painter.setBrush(QColor(theme.tint))
            painter.drawRoundedRect(cell_rects[0].united(cell_rects[-1]).adjusted(-3.5, 0.5, 3.5, -0.5), 4, 4)
        if dirty_region.intersects(cell_rects[0].adjusted(0, 0, 8, 0).toRect()):
            self._draw_word(painter, cell_rects[0], word, is_excluded)
        if is_excluded:
            draw_text(painter, cell_rects[1].united(cell_rects[-1]), "excluded", theme.muted, ALIGN_RIGHT)
            return
        if state.word_counts.get(word, 0) < MIN_EXAMPLE_COUNT:
            icon_rect = QRectF(cell_rects[1].right() - 28, cell_rects[1].center().y() - 7, 14, 14)
            draw_icon(painter, "scarce", icon_rect, theme.warning, 1.9)
        painter.setPen(QColor(theme.text))
        for cell_rect, section in zip(cell_rects[1:], self.table.visible_sections[1:], strict=True):
            if dirty_region.intersects(cell_rect.toRect()):
                painter.drawText(cell_rect, int(ALIGN_RIGHT), texts[section - 1])

    def _draw_word(self, painter: QPainter, cell_rect: QRectF, word: str, is_excluded: bool) -> None:
        theme = get_theme()
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(self.model.colors.get(word, UNLABELED_COLOR)))
        painter.drawEllipse(QPointF(cell_rect.left() + 5, cell_rect.center().y()), 4.5, 4.5)
        if self.model.space and word in self.model.space.word_thresholds:
            painter.setBrush(QColor(theme.panel))
            painter.drawEllipse(QPointF(cell_rect.left() + 5, cell_rect.center().y()), 2.2, 2.2)
        draw_text(painter, cell_rect.adjusted(16, 0, 8, 0), word, theme.muted if is_excluded else theme.text)

    def _get_tooltip(self, row: int) -> str:
        word = self.words[row]
        example_count, metrics = self.get_row_values(word)[0], self._get_word_metrics(word)
        lines = [word, f"On {format_count(example_count, 'training photo')}."]
        if word in self.state.excluded_words:
            lines[1] = "Excluded from training."
        elif example_count < MIN_EXAMPLE_COUNT:
            lines.append("Too few to learn well: add it to more photos, or exclude it.")
        if self.model.space and word in self.model.space.word_thresholds:
            lines.append(f"It has its own threshold, {self.model.space.word_thresholds[word]:g}.")
        if metrics:
            lines.append(
                f"On {self.model.split}: {format_count(metrics.keyword_count, 'keyworded photo')}, "
                f"{format_count(metrics.predicted_count, 'prediction')}, "
                f"{format_count(metrics.correct_count, 'true positive')}."
            )
        if metrics and metrics.precision is None:
            lines.append("Its precision is unknown: those photos are not fully keyworded for this word.")
        return "\n".join(lines)


class _RowTableView(QTableView):
    """A table view that paints whole rows, which is much faster than a delegate for each cell."""

    def __init__(
        self,
        draw_row: Callable[[QPainter, list[QRectF], int, QRegion], None],
        get_tooltip: Callable[[int], str],
    ) -> None:
        super().__init__()
        self._draw_row, self._get_tooltip = draw_row, get_tooltip
        self.row_model = QStandardItemModel(0, len(_COLUMNS), self)
        self.setModel(self.row_model)
        self.setAccessibleName("Words")
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSortIndicator(1, Qt.SortOrder.DescendingOrder)
        header.sortIndicatorChanged.connect(self._update_column_titles)
        for section, (_, description) in enumerate(_COLUMNS):
            for value, role in (
                (
                    format_tooltip(f"{description} Click to sort, or press Space in the table."),
                    Qt.ItemDataRole.ToolTipRole,
                ),
                (ALIGN_RIGHT if section else ALIGN_LEFT, Qt.ItemDataRole.TextAlignmentRole),
            ):
                self.row_model.setHeaderData(section, Qt.Orientation.Horizontal, value, role)
        self._update_column_titles()

    def _update_column_titles(self) -> None:
        """Prefix the sorted column's title with an arrow, since Qt's sort indicator is too wide."""
        header = self.horizontalHeader()
        arrow = "↓" if header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder else "↑"
        for section, (name, _) in enumerate(_COLUMNS):
            text = arrow * (section == header.sortIndicatorSection()) + name
            self.row_model.setHeaderData(section, Qt.Orientation.Horizontal, text)
            if section:
                title_width, score_width = map(self.fontMetrics().horizontalAdvance, (text, "0.00"))
                header.resizeSection(section, max(title_width + 12, score_width + 9))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Cycle through the sort columns and directions with Space."""
        if event.key() != Qt.Key.Key_Space:
            super().keyPressEvent(event)
            return
        header = self.horizontalHeader()
        if header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder:
            header.setSortIndicator(header.sortIndicatorSection(), Qt.SortOrder.AscendingOrder)
        else:
            later_sections = (
                index for index in self.visible_sections if index > header.sortIndicatorSection()
            )
            header.setSortIndicator(next(later_sections, 0), Qt.SortOrder.DescendingOrder)

    @property
    def visible_sections(self) -> list[int]:
        return [section for section in range(len(_COLUMNS)) if not self.isColumnHidden(section)]

    def get_visible_rows(self) -> range:
        first_row, last_row = self.rowAt(0), self.rowAt(self.viewport().height())
        return range(max(first_row, 0), last_row + 1 if last_row >= 0 else self.row_model.rowCount())

    def update_cell(self, row: int, section: int) -> None:
        self.viewport().update(self.visualRect(self.row_model.index(row, section)))

    def paintEvent(self, event: QPaintEvent) -> None:
        dirty_region = event.region()
        column_spans = [
            (self.columnViewportPosition(index) + 4, self.columnWidth(index) - 8)
            for index in self.visible_sections
        ]
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for row in self.get_visible_rows():
                top, height = self.rowViewportPosition(row), self.rowHeight(row)
                if dirty_region.intersects(QRect(0, top, self.width(), height)):
                    self._draw_row(
                        painter,
                        [QRectF(left, top, width, height) for left, width in column_spans],
                        row,
                        dirty_region,
                    )

    def viewportEvent(self, event: QEvent) -> bool:
        if not (isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip):
            return super().viewportEvent(event)
        row = self.rowAt(event.y())
        QToolTip.showText(event.globalPos(), format_tooltip(self._get_tooltip(row) if row >= 0 else ""), self)
        return True
