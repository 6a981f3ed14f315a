"""The widget that plots one word's precision against its recall."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gui.plots.curves import PrecisionRecallCurve
from gui.plots.lazy_plot import LazyPlot

if TYPE_CHECKING:
    from gui.plots.views.precision_recall_view import PrecisionRecallView


class PrecisionRecallPlot(LazyPlot["PrecisionRecallView"]):
    marker_dragged = Signal(float)  # The threshold of the curve's point that is nearest to the pointer.
    marker_released = Signal()

    def __init__(self, session: QObject, name: str) -> None:
        super().__init__(session, name)
        self.curve: PrecisionRecallCurve | None = None
        self._marker_threshold = 0.0

    @property
    def has_data(self) -> bool:
        return self.curve is not None

    def set_curve(self, curve: PrecisionRecallCurve | None) -> None:
        self.curve = curve
        self._on_data_changed()

    def set_marker(self, threshold: float) -> None:
        self._marker_threshold = threshold
        if self.view:
            self.view.set_marker(threshold)

    def _create_view(self) -> "PrecisionRecallView":
        from gui.plots.views.precision_recall_view import PrecisionRecallView

        view = PrecisionRecallView(self)
        view.marker_dragged.connect(self.marker_dragged)
        view.marker_released.connect(self.marker_released)
        view.set_marker(self._marker_threshold)
        return view

    def _update_view(self, view: "PrecisionRecallView") -> None:
        assert self.curve
        view.set_curve(self.curve)
