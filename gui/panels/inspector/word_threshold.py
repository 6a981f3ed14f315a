"""The selected word's own threshold, and its precision-recall curve."""

import numpy as np
from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QDoubleSpinBox

from engine.models.threshold_tuning import find_untunable_words
from gui.controllers.session import Session
from gui.plots.curves import PrecisionRecallCurve
from gui.plots.precision_recall_plot import PrecisionRecallPlot
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, create_label, format_tooltip
from gui.widgets.controls import create_column, create_row, create_text_button, wrap_layout
from gui.widgets.panel import Panel

_THROTTLE_MILLISECONDS = 150  # The marker follows every pointer move, and the results at this interval.
_PLOT_HEIGHT = 132


class WordThresholdPanel(Panel):
    """Has no height unless a word of a calibrated space is selected."""

    watched_fields = (AppState.selected_word, ModelState.space, ModelState.curves, ModelState.threshold)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._word = ""
        self._dragged_threshold: float | None = None  # Shown by the marker, but not yet applied.
        self._is_expanded = True
        self._throttle_timer = QTimer(self, singleShot=True, interval=_THROTTLE_MILLISECONDS)
        self._throttle_timer.timeout.connect(self._apply_dragged_threshold)
        self.spin_box = QDoubleSpinBox(decimals=3, singleStep=0.005)
        self.spin_box.setKeyboardTracking(False)
        self.spin_box.setAccessibleName("The word's threshold")
        self.spin_box.setToolTip(
            format_tooltip("Give this word its own threshold, in place of the slider's.")
        )
        self.spin_box.valueChanged.connect(self._set_threshold)
        self.reset_button = create_text_button(
            "Reset", lambda: self._set_threshold(None), "Use the slider's threshold for this word again."
        )
        self.curve_button = create_text_button(
            "", self._toggle_plot, "Show or hide the word's precision-recall curve."
        )
        self.note_label = ElidedLabel("muted", scale=0.92)
        self.note_label.set_text("Too few held-out examples to tune reliably.")
        self.plot = PrecisionRecallPlot(session, "The word's precision against its recall")
        self.plot.setFixedHeight(_PLOT_HEIGHT)
        self.plot.setToolTip(format_tooltip("Drag the marker to give this word its own threshold."))
        self.plot.marker_dragged.connect(self._on_marker_dragged)
        self.plot.marker_released.connect(self._apply_dragged_threshold)
        control_layout = create_row(
            create_label("Threshold", "muted"), self.spin_box, self.reset_button, spacing=4
        )
        control_layout.addStretch()
        control_layout.addWidget(self.curve_button)
        self._content = wrap_layout(create_column(control_layout, self.note_label, self.plot, spacing=2))
        self.setLayout(create_column(self._content))

    def refresh_view(self, changed: ChangedFields) -> None:
        space, word = self.model.space, self.state.selected_word or ""
        is_tunable = bool(space and space.rule.is_calibrated and word in space.vocabulary)
        if word != self._word or not is_tunable:
            self._word, self._dragged_threshold = word, None
        self._content.setVisible(is_tunable)
        if not (space and is_tunable):
            return
        if changed - {ModelState.threshold}:
            self.reset_button.setVisible(word in space.word_thresholds)
            self.note_label.setVisible(word in find_untunable_words(next(iter(space.validation.values()))))
            with QSignalBlocker(self.spin_box):
                self.spin_box.setRange(space.thresholds[0], space.thresholds[-1])
            self.plot.set_curve(self._build_curve())
            self._update_plot_visibility()
        self._show_threshold(self._dragged_threshold or space.word_thresholds.get(word, self.model.threshold))

    def _build_curve(self) -> PrecisionRecallCurve | None:
        """Return the word's curve on the displayed split, or None if that cannot measure its precision."""
        sweep = self.model.sweep
        if not (sweep and self._word in self.model.average_precisions):
            return None
        word_index = sweep.vocabulary.index(self._word)
        precision, recall = (values[:, word_index] for values in sweep.precision_recall)
        has_predictions = sweep.predicted_counts[:, word_index] > 0
        if not has_predictions.any():
            return None
        return PrecisionRecallCurve(sweep.thresholds, np.where(has_predictions, precision, np.nan), recall)

    def _toggle_plot(self) -> None:
        self._is_expanded = not self._is_expanded
        self._update_plot_visibility()

    def _update_plot_visibility(self) -> None:
        self.curve_button.setText("Hide curve" if self._is_expanded else "Show curve")
        self.curve_button.setVisible(self.plot.has_data)
        self.plot.setVisible(self.plot.has_data and self._is_expanded)

    def _show_threshold(self, threshold: float) -> None:
        self.plot.set_marker(threshold)
        with QSignalBlocker(self.spin_box):
            self.spin_box.setValue(threshold)

    def _on_marker_dragged(self, threshold: float) -> None:
        self._dragged_threshold = threshold
        self._show_threshold(threshold)
        if not self._throttle_timer.isActive():
            self._throttle_timer.start()

    def _apply_dragged_threshold(self) -> None:
        threshold, self._dragged_threshold = self._dragged_threshold, None
        if threshold is not None:
            self._set_threshold(threshold)

    def _set_threshold(self, threshold: float | None) -> None:
        self.session.thresholds.set_word_threshold(self._word, threshold)
        self.refresh_view({ModelState.threshold})  # Shows the rounded value, even if nothing changed.
