"""The Compare tab: the second space's controls, and both spaces' metrics on the same photos."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QScrollArea, QSlider

from engine.models.method import RULES
from engine.models.predictions import find_nearest_step
from engine.regions.descriptors import get_descriptor_names
from gui.controllers.session import Session
from gui.panels.scores.errors import create_split_box, update_split_box
from gui.panels.scores.metric_table import COMPARED_METRICS, MetricTable
from gui.plots.curve_plot import CurvePlot
from gui.plots.curves import Curve, CurveSet
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, capitalize_first, create_label, format_count, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import ChoiceBox, create_button, create_column, create_row, wrap_layout
from gui.widgets.glossary import METRIC_TITLES, describe_metrics, describe_terms
from gui.widgets.panel import Panel


class ComparePanel(Panel):
    watched_fields = (
        AppState.comparison_model,
        AppState.comparison,
        AppState.comparison_details,
        AppState.compared_level,
        ModelState.method,
        ModelState.space,
        ModelState.split,
        ModelState.threshold,
        ModelState.annotation,
        AppState.compared_names,
    )

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        descriptor_names = get_descriptor_names()
        self.descriptor_box = ChoiceBox(
            "Second descriptor", zip(descriptor_names, descriptor_names, strict=True), self._on_method_chosen
        )
        self.rule_box = ChoiceBox("Second rule", zip(RULES, RULES, strict=True), self._on_method_chosen)
        file_button = create_button(
            "File…", action_registry.make_trigger("compare_file"), "Compare with a saved space."
        )
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.threshold_label = ElidedLabel("muted", scale=0.92)
        self.slider.setAccessibleName("The second space's threshold")
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.words_label = ElidedLabel(scale=0.92)
        self.level_box = ChoiceBox(
            "Maps to show", on_chosen=lambda: session.comparison.show_level(self.level_box.value)
        )
        self.split_box = create_split_box(session)
        self.metric_box = ChoiceBox(
            "Metric to plot", on_chosen=lambda: self.refresh_view({AppState.comparison})
        )
        self.plot = CurvePlot(session, "Both spaces' curves")
        self.plot.marker_dragged.connect(self._set_threshold)
        for widget, tooltip in (
            (self.descriptor_box, describe_terms("Descriptor")),
            (self.rule_box, describe_terms("Rule")),
            (self.slider, describe_terms("Threshold")),
            (self.level_box, describe_terms("Fused", "K")),
            (self.metric_box, describe_metrics(*COMPARED_METRICS)),
            (
                self.plot,
                "The chosen metric of each space against its own threshold. Drag a marker to set it.",
            ),
        ):
            widget.setToolTip(format_tooltip(tooltip))
        self.metric_table, self.scored_label = MetricTable(), ElidedLabel("muted", scale=0.92)
        self.differences_button = create_button(
            "Differ most",
            self._list_differences,
            "List the photos by how much the two spaces differ on them.",
        )
        self.figure_button = create_button(
            "Figure…", action_registry.make_trigger("figure"), "Export the maps or the curves."
        )
        self.table_button = create_button(
            "Table…", action_registry.make_trigger("comparison_table"), "Export these metrics."
        )
        layout = create_column(
            create_row(create_label("With", "muted"), self.descriptor_box, self.rule_box, file_button, None),
            create_column(self.threshold_label, self.slider, self.words_label, spacing=1),
            create_row(self.level_box, self.split_box, self.metric_box, None),
            self.plot,
            self.metric_table,
            self.scored_label,
            create_row(self.differences_button, None, self.figure_button, self.table_button),
            margins=(12, 8, 8, 6),
        )
        layout.setStretchFactor(self.plot, 1)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(wrap_layout(layout))
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(create_column(scroll_area))
        self.state.watch_fields(self._watch_comparison_model, AppState.comparison_model)

    def _watch_comparison_model(self) -> None:
        if self.state.comparison_model:
            self.state.comparison_model.changed.connect(self._on_fields_changed)

    def refresh_view(self, changed: ChangedFields) -> None:
        state, comparison_model, comparison = self.state, self.state.comparison_model, self.state.comparison
        if not comparison_model:
            return
        if changed - {ModelState.threshold, ModelState.annotation, AppState.comparison_details}:
            self._update_controls(comparison_model)
        if comparison_model.space:
            self.threshold_label.set_text(
                f"Its {comparison_model.space.method.threshold_name}: {comparison_model.threshold:.4g}"
            )
            with QSignalBlocker(self.slider):
                self.slider.setRange(0, len(comparison_model.space.thresholds) - 1)
                self.slider.setValue(
                    find_nearest_step(comparison_model.space.thresholds, comparison_model.threshold)
                )
        words = (
            ", ".join(prediction.word for prediction in comparison_model.annotation.words)
            if comparison_model.annotation
            else "…"
        )
        self.words_label.set_text(f"It predicts: {words or 'no word'}")
        thresholds = self.model.threshold, comparison_model.threshold
        self.plot.set_markers(*thresholds)
        is_current = state.comparison_details and state.comparison_details.thresholds == thresholds
        difference_row = (
            state.comparison_details.difference_row if state.comparison_details and is_current else None
        )
        self.metric_table.set_metrics(
            state.compared_names,
            comparison.get_metrics_at(thresholds) if comparison else None,
            difference_row,
        )
        self.differences_button.setEnabled(bool(state.comparison_details))

    def _update_controls(self, comparison_model: ModelState) -> None:
        comparison = self.state.comparison
        self.descriptor_box.set_value(comparison_model.method.descriptor)
        self.rule_box.set_value(comparison_model.method.rule)
        shared_levels = [
            level for level in self.model.method.levels if level in comparison_model.method.levels
        ]
        self.level_box.set_options([("Fused", None), *((f"K = {level}", level) for level in shared_levels)])
        self.level_box.set_value(self.state.compared_level)
        update_split_box(self.split_box, self.model)
        self.slider.setEnabled(bool(comparison_model.space))
        self.table_button.setEnabled(bool(comparison))
        if not comparison:
            self.plot.show_placeholder("Scoring…")
            self.plot.set_curves(None)
            self.scored_label.set_text("")
            return
        self.metric_box.set_options(
            (METRIC_TITLES[metric], metric) for metric in COMPARED_METRICS if metric in comparison.metrics
        )
        series = zip("AB", comparison.curves, comparison.metrics.get(self.metric_box.value, ()), strict=False)
        curves = [Curve(name, sweep.thresholds, values) for name, sweep, values in series]
        self.plot.show_placeholder("" if curves else "No score can be measured on these photos.")
        self.plot.set_curves(CurveSet(curves, METRIC_TITLES[self.metric_box.value]) if curves else None)
        photo_count_text = format_count(len(comparison.photos), f"{comparison.split} photo")
        self.scored_label.set_text(
            next(iter(comparison.unsupported.values()), "")
            or capitalize_first(
                f"the same {photo_count_text} and {format_count(len(comparison.vocabulary), 'word')}"
            )
        )

    def _on_method_chosen(self) -> None:
        method = replace(self.model.method, descriptor=self.descriptor_box.value, rule=self.rule_box.value)
        self.session.comparison.use_method(method)

    def _on_slider_moved(self, step_index: int) -> None:
        if (comparison_model := self.state.comparison_model) and comparison_model.space:
            self._set_threshold(1, comparison_model.space.thresholds[step_index])

    def _set_threshold(self, marker_index: int, threshold: float) -> None:
        """Set the threshold of the main model (`marker_index` 0) or of the comparison model (1)."""
        if model := self.state.comparison_model if marker_index else self.model:
            self.session.get_controllers(model).thresholds.set_threshold(threshold)

    def _list_differences(self) -> None:
        if details := self.state.comparison_details:
            self.session.browser.list_subset(
                "Differ most", [difference.photo for difference in details.differences]
            )
