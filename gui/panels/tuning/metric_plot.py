"""One metric against the threshold, with a curve for each approach."""

from gui.controllers.session import Session
from gui.plots.curve_plot import CurvePlot
from gui.plots.curves import Curve, CurveSet, format_score
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import format_tooltip
from gui.widgets.controls import create_column
from gui.widgets.glossary import METRIC_TITLES, describe_metrics, describe_terms
from gui.widgets.panel import Panel

_MIN_PLOT_HEIGHT = 108  # Four plots fit in a window 740 pixels high.
# The y-axis title and value format of the metrics that are not scores.
_UNITS = {
    "words_recalled": ("Words", "{:.0f}".format),
    "correct_words": ("Words", "{:.0f}".format),
    "labelled": ("Fraction", "{:.0%}".format),
}


class MetricPlot(Panel):
    watched_fields = (ModelState.curves, ModelState.threshold, ModelState.space)

    def __init__(self, session: Session, metric: str) -> None:
        super().__init__(session)
        self.plot = CurvePlot(session, METRIC_TITLES[metric])
        self.plot.setMinimumHeight(_MIN_PLOT_HEIGHT)
        self.plot.marker_dragged.connect(lambda _, threshold: session.thresholds.set_threshold(threshold))
        self.setLayout(create_column(self.plot))
        self.set_metric(metric)

    def set_metric(self, metric: str) -> None:
        self._metric = metric
        self.plot.setAccessibleName(METRIC_TITLES[metric])
        self.plot.setToolTip(
            format_tooltip(
                f"{describe_metrics(metric)}\n{describe_terms('Multi-Seg', 'N-Seg')}\n"
                "Drag the marker to set the threshold; the dotted line is the saved one. Click a legend "
                "entry to hide its curve, and right-click to zoom or export."
            )
        )
        self.refresh_view({ModelState.curves})

    def refresh_view(self, changed: ChangedFields) -> None:
        if changed - {ModelState.threshold}:
            self._update_curves()
        self.plot.set_markers(self.model.threshold)

    def _update_curves(self) -> None:
        model, metric = self.model, self._metric
        unsupported_reason = model.unsupported_metrics.get(metric)
        if unsupported_reason or not (model.curves and model.space):
            status = "Scoring…" if model.space else "Appears once a space is trained."
            self.plot.show_placeholder(unsupported_reason or status, METRIC_TITLES[metric])
            self.plot.set_curves(None)
            return
        curves = [
            Curve(name, sweep.thresholds, sweep.metrics[metric]) for name, sweep in model.curves.items()
        ]
        y_axis_title, format_value = _UNITS.get(metric, ("Score", format_score))
        self.plot.show_placeholder("", METRIC_TITLES[metric])
        self.plot.set_curves(
            CurveSet(
                curves, y_axis_title, METRIC_TITLES[metric], model.split, model.space.threshold, format_value
            )
        )
