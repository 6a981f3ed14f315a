"""The widget that plots curves against the threshold, or against another variable."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gui.plots.curves import CurveSet
from gui.plots.lazy_plot import LazyPlot

if TYPE_CHECKING:
    from gui.plots.views.curve_view import CurveView


class CurvePlot(LazyPlot["CurveView"]):
    marker_dragged = Signal(int, float)  # The marker's index, and the threshold under the pointer.

    def __init__(self, session: QObject, name: str, x_axis_title: str = "Threshold") -> None:
        super().__init__(session, name)
        self._x_axis_title = x_axis_title
        self.curve_set: CurveSet | None = None
        self._marker_thresholds: Sequence[float] = ()
        self.setMinimumSize(150, 126)

    @property
    def has_data(self) -> bool:
        return self.curve_set is not None

    def set_curves(self, curve_set: CurveSet | None) -> None:
        self.curve_set = curve_set
        self._on_data_changed()

    def set_markers(self, *thresholds: float) -> None:
        """Move the markers without rendering the curves again. Pass one threshold, or one for each curve."""
        self._marker_thresholds = thresholds
        if self.view:
            self.view.set_markers(thresholds)

    def _create_view(self) -> "CurveView":
        from gui.plots.views.curve_view import CurveView

        view = CurveView(self, self._x_axis_title)
        view.marker_dragged.connect(self.marker_dragged)
        view.set_markers(self._marker_thresholds)
        return view

    def _update_view(self, view: "CurveView") -> None:
        assert self.curve_set
        view.set_curves(self.curve_set)
