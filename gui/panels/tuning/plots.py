"""The Tuning tab: four metric plots, the split selector, and the words gained and lost."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QScrollArea, QSizePolicy

from gui.controllers.session import Session
from gui.panels.tuning.metric_plot import MetricPlot
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, capitalize_first, format_count, format_tooltip
from gui.widgets.controls import ChoiceBox, create_column, create_row, wrap_layout
from gui.widgets.glossary import METRIC_TITLES, describe_metrics, describe_terms
from gui.widgets.panel import Panel

_SELECTABLE_METRICS = ("f1", "precision", "recall", "micro_f1")
_MAX_LISTED_WORDS = 60


class Plots(Panel):
    watched_fields = (
        ModelState.curves,
        ModelState.threshold,
        ModelState.space,
        ModelState.split,
        ModelState.study,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.split_box = ChoiceBox(
            "Split", on_chosen=lambda: session.thresholds.show_split(self.split_box.value)
        )
        self.split_box.setToolTip(format_tooltip(describe_terms("Validation", "Test")))
        metrics = ("words_recalled", "correct_words", "f1", "labelled")
        self.plots = [MetricPlot(session, metric) for metric in metrics]
        self.metric_box = ChoiceBox(
            "Metric to plot",
            [(METRIC_TITLES[metric], metric) for metric in _SELECTABLE_METRICS],
            lambda: self.plots[2].set_metric(self.metric_box.value),
        )
        self.metric_box.setToolTip(
            format_tooltip(f"The metric of the third plot.\n{describe_metrics(*_SELECTABLE_METRICS)}")
        )
        self.gained_label, self.lost_label = ElidedLabel("good", scale=0.92), ElidedLabel("bad", scale=0.92)
        self.baseline_label = ElidedLabel("muted", scale=0.92)
        for plot in self.plots:
            plot.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._plot_layout = create_column(*self.plots, spacing=8)
        self._change_layout = create_column(
            self.baseline_label, self.gained_label, self.lost_label, spacing=0
        )
        self._selector_layout = create_row(self.split_box, self.metric_box)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(wrap_layout(self._plot_layout))
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._root_layout = create_column(
            self._selector_layout, scroll_area, margins=(12, 8, 6, 6), spacing=8
        )
        self.setLayout(self._root_layout)
        self.set_horizontal(False)

    def set_horizontal(self, is_horizontal: bool) -> None:
        """Arrange the plots in a row (under the photos) or in a column (beside them)."""
        direction = QBoxLayout.Direction.LeftToRight if is_horizontal else QBoxLayout.Direction.TopToBottom
        self._plot_layout.setDirection(direction)
        self._change_layout.setDirection(direction)
        for index, stretch in enumerate((3, 4, 4)):
            self._change_layout.setStretch(index, stretch * is_horizontal)
        self._change_layout.setSpacing(10 if is_horizontal else 0)
        self._selector_layout.removeItem(self._change_layout)
        self._root_layout.removeItem(self._change_layout)
        self._change_layout.setParent(None)
        (self._selector_layout if is_horizontal else self._root_layout).addLayout(
            self._change_layout, int(is_horizontal)
        )
        self._change_layout.setContentsMargins(8 if is_horizontal else 0, 0, 0, 0)

    def refresh_view(self, changed: ChangedFields) -> None:
        sweep = self.model.sweep
        if changed - {ModelState.threshold}:
            splits = self.model.study.splits if self.model.study else ("validation",)
            size_suffix = f" · {format_count(sweep.photo_count, 'photo')}" if sweep else ""
            self.split_box.set_options(
                (capitalize_first(split) + size_suffix * (split == self.model.split), split)
                for split in splits
            )
            self.split_box.set_value(self.model.split)
            self.split_box.setEnabled(bool(self.model.space))
        gained_words, lost_words, baseline_text = list[str](), list[str](), ""
        if sweep and self.model.space:
            gained_words, lost_words = sweep.find_gained_and_lost(
                self.model.threshold, self.model.space.threshold
            )
            baseline_text = f"Words recalled, against {self.model.space.threshold:.4g}" + (
                ":" if gained_words or lost_words else ": no change"
            )
            if self.model.threshold == self.model.space.threshold:
                baseline_text = "At the saved threshold"
                if sweep.word_thresholds:
                    baseline_text = "The plots use one threshold for all words"
        self.baseline_label.set_text(baseline_text)
        for label, verb, words in (
            (self.gained_label, "gained", gained_words),
            (self.lost_label, "lost", lost_words),
        ):
            ellipsis = ", …" if len(words) > _MAX_LISTED_WORDS else ""
            label.set_text(
                f"{len(words)} {verb}: {', '.join(words[:_MAX_LISTED_WORDS])}{ellipsis}".removesuffix(": ")
                if gained_words or lost_words
                else ""
            )
