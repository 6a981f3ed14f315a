"""The threshold slider, its spin box, and the metrics at the current threshold."""

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QDoubleSpinBox, QPushButton, QSlider

from engine.models.predictions import find_nearest_step
from engine.visualization.messages import describe_word_thresholds
from gui.controllers.session import Session
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, capitalize_first, create_label, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_button, create_column, create_row
from gui.widgets.glossary import describe_metrics
from gui.widgets.panel import Panel

_MIN_SLIDER_WIDTH = 220
_ZERO_SHOT_NOTE = "Scores are estimates. Review ten or more photos and train again, to check them."
_METRIC_LABELS = {
    "micro_precision": "micro precision",
    "precision": "macro precision",
    "recall": "recall",
    "f1": "F1",
}
_METRICS_TOOLTIP = describe_metrics(*_METRIC_LABELS, "mean_iou", "labelled")


class ThresholdBar(Panel):
    watched_fields = (ModelState.space, ModelState.threshold, ModelState.curves, ModelState.region_sweeps)

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.set_style_name("threshold")
        self.name_label = create_label(role="heading")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.spin_box = _ThresholdSpinBox(session)
        self.scores_label = ElidedLabel("muted", scale=0.92)
        self.jump_button = QPushButton("Jump to")
        self.jump_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.jump_button.setToolTip(
            format_tooltip("Set the threshold that maximizes a metric, or that reaches a target precision.")
        )
        self.jump_button.setProperty("role", "menu")
        self.save_button = create_button(
            "Save",
            action_registry.make_trigger("save"),
            "Save this threshold in the space, so that the command line uses it too.",
        )
        self._control_layout = create_row(
            self.name_label, self.slider, self.spin_box, self.jump_button, self.save_button, spacing=8
        )
        self._root_layout = create_column(
            self._control_layout, self.scores_label, margins=(12, 7, 10, 5), spacing=1
        )
        self.setLayout(self._root_layout)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Move the slider to its own row if the bar is too narrow."""
        controls_width = sum(
            control.sizeHint().width()
            for control in (self.name_label, self.spin_box, self.jump_button, self.save_button)
        )
        slider_layout = (
            self._control_layout if self.width() - controls_width > _MIN_SLIDER_WIDTH else self._root_layout
        )
        if slider_layout.indexOf(self.slider) < 0:
            slider_layout.insertWidget(1, self.slider)

    def refresh_view(self, changed: ChangedFields) -> None:
        space = self.model.space
        if ModelState.space in changed:
            self.setEnabled(bool(space))
            self.name_label.setText(capitalize_first(space.method.threshold_name) if space else "Threshold")
        with QSignalBlocker(self.slider), QSignalBlocker(self.spin_box):
            if space and ModelState.space in changed:
                thresholds = space.thresholds
                self.slider.setRange(0, len(thresholds) - 1)
                self.spin_box.setDecimals(3 if np.allclose(thresholds, thresholds.round(3), 0, 1e-6) else 4)
                self.spin_box.setRange(
                    min(thresholds[0], self.model.threshold), max(thresholds[-1], self.model.threshold)
                )
                for control in (self.name_label, self.slider, self.spin_box):
                    control.setToolTip(format_tooltip(space.method.threshold_description))
                    control.setAccessibleName(self.name_label.text())
            if space:
                self.slider.setValue(find_nearest_step(space.thresholds, self.model.threshold))
                self.spin_box.setValue(self.model.threshold)
        text = ""
        if (sweep := self.model.sweep) and not sweep.contains_threshold(self.model.threshold):
            text = f"{capitalize_first(self.model.split)}:  not measured at this threshold"
        elif self.model.zero_shot_words and "recall" in self.model.unsupported_metrics:
            text = _ZERO_SHOT_NOTE
        elif sweep:
            metrics, unsupported_reasons = (
                sweep.get_metrics_at(self.model.threshold),
                self.model.unsupported_metrics,
            )
            summary_parts = [
                f"{name} {metrics[metric]:.3f}"
                for metric, name in _METRIC_LABELS.items()
                if metric not in unsupported_reasons
            ]
            summary_parts.append(
                unsupported_reasons.get("precision")
                or describe_word_thresholds(sweep.word_thresholds)
                or f"{metrics['labelled']:.0%} of segments labelled"
            )
            if region_sweep := self.model.region_sweep:
                summary_parts.insert(-1, f"mIoU {region_sweep.mean_iou_at(self.model.threshold):.3f}")
            text = f"{capitalize_first(self.model.split)}:  {'  ·  '.join(summary_parts)}"
        if text != self.scores_label.text:
            self.scores_label.set_text(text)
            self.scores_label.setToolTip(format_tooltip(f"{text}\n\n{_METRICS_TOOLTIP}" if text else ""))

    def _on_slider_moved(self, step_index: int) -> None:
        if self.model.space:
            self.session.thresholds.set_threshold(self.model.space.thresholds[step_index])


class _ThresholdSpinBox(QDoubleSpinBox):
    """A spin box that steps through the space's thresholds, which need not be evenly spaced."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setKeyboardTracking(False)
        self.valueChanged.connect(self._on_value_entered)

    def stepBy(self, steps: int) -> None:
        self._session.thresholds.move_by_steps(steps)

    def _on_value_entered(self, value: float) -> None:
        self._session.thresholds.set_threshold(value)
        with QSignalBlocker(self):
            self.setValue(self._session.state.main_model.threshold)
