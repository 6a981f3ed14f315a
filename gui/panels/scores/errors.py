"""The Errors tab: mIoU against the threshold, the learning curve, and the pixel confusion matrix."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from engine.analysis.dataset_predictions import WORST_REGIONS_ORDER, PhotoQuery
from engine.metrics.segmentation import Confusion
from gui.controllers.session import Session
from gui.panels.scores.learning_curve import LearningCurvePanel
from gui.plots.confusion_plot import ConfusionPlot
from gui.plots.curve_plot import CurvePlot
from gui.plots.curves import Curve, CurveSet
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, capitalize_first, format_count, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import ChoiceBox, create_button, create_column, create_row, wrap_layout
from gui.widgets.glossary import describe_metrics, describe_terms
from gui.widgets.panel import Panel

_MAX_CLASS_COUNT = 30  # More would make cells too small to click.


def create_split_box(session: Session) -> ChoiceBox:
    split_box = ChoiceBox("Split", on_chosen=lambda: session.thresholds.show_split(split_box.value))
    split_box.setToolTip(format_tooltip(describe_terms("Validation", "Test")))
    return split_box


def update_split_box(split_box: ChoiceBox, model: ModelState) -> None:
    split_box.set_options(
        (capitalize_first(split), split) for split in (model.study.splits if model.study else ())
    )
    split_box.set_value(model.split)


class ErrorsPanel(Panel):
    watched_fields = (
        ModelState.region_sweeps,
        ModelState.split,
        ModelState.threshold,
        ModelState.debounced_threshold,
        ModelState.study,
    )

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self._confusion: Confusion | None = None
        self._hint = ""
        self.split_box, self.summary_label = create_split_box(session), ElidedLabel(bold=True)
        self.plot = CurvePlot(session, "mIoU against the threshold")
        self.plot.marker_dragged.connect(lambda _, threshold: session.thresholds.set_threshold(threshold))
        self.plot.setFixedHeight(140)
        self.plot.setToolTip(
            format_tooltip(f"{describe_metrics('mean_iou')}\nDrag the marker to set the threshold.")
        )
        self.note_label = ElidedLabel("muted", scale=0.92)
        self.matrix = ConfusionPlot(session)
        self.matrix.cell_activated.connect(self._on_cell_activated)
        self.matrix.description_changed.connect(lambda text: self.note_label.set_text(text or self._hint))
        self.worst_button = create_button(
            "Worst first", self._list_worst_photos, "List the photos by ascending pixel accuracy."
        )
        self.errors_button = create_button(
            "Error map", action_registry.make_trigger("errors"), "Show or hide the misclassified pixels (E)."
        )
        self.learning_panel = LearningCurvePanel(session)
        header_layout = create_row(self.split_box, self.summary_label, spacing=10)
        layout = create_column(
            header_layout,
            self.plot,
            create_row(self.worst_button, self.errors_button, None),
            self.learning_panel,
            self.note_label,
            self.matrix,
            None,
        )
        layout.setContentsMargins(12, 8, 8, 6)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(wrap_layout(layout))
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(create_column(scroll_area))

    def refresh_view(self, changed: ChangedFields) -> None:
        model, sweep = self.model, self.model.region_sweep
        if changed - {ModelState.threshold, ModelState.debounced_threshold}:
            update_split_box(self.split_box, model)
            placeholder_text = (
                "No photo of this split has a mask." if model.split in model.region_sweeps else "Scoring…"
            )
            self.plot.show_placeholder(placeholder_text)
            self.plot.set_curves(
                CurveSet([Curve("mIoU", sweep.thresholds, sweep.mean_iou)], "mIoU") if sweep else None
            )
            self.errors_button.setVisible(bool(self.state.ground_truth))
            self.worst_button.setEnabled(any(model.region_sweeps.values()))
        if changed - {ModelState.threshold}:
            self._confusion = sweep.confusion(model.debounced_threshold) if sweep else None
            table = self._confusion.build_table(_MAX_CLASS_COUNT) if self._confusion else None
            self.matrix.set_table(table)
            is_truncated = table and table.is_truncated
            truncation_note = f" The {_MAX_CLASS_COUNT} largest classes." if is_truncated else ""
            self._hint = f"Click a cell to see its photos.{truncation_note}" if table else ""
            self.note_label.set_text(self._hint)
        self.plot.set_markers(model.threshold)
        summary = ""
        if sweep:
            photo_count_text = format_count(len(sweep.photo_indices), "photo")
            summary = f"mIoU {sweep.mean_iou_at(model.threshold):.3f} on {photo_count_text}"
        self.summary_label.set_text(summary)

    def _list_worst_photos(self) -> None:
        self.session.browser.list_all()
        self.session.browser.set_query(PhotoQuery(order=WORST_REGIONS_ORDER))

    def _on_cell_activated(self, true_index: int, predicted_index: int) -> None:
        confusion, sweep = self._confusion, self.model.region_sweep
        if confusion and sweep and (photo_rows := confusion.find_photos(true_index, predicted_index)):
            title = f"{confusion.columns[true_index]} labelled {confusion.columns[predicted_index]}"
            self.session.browser.list_subset(title, sweep.photo_indices[photo_rows].tolist())
