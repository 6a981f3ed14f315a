"""The scatter plot of the feature space."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Signal

from engine.analysis.scatter import Scatter
from gui.plots.lazy_plot import LazyPlot
from gui.widgets.thumbnails import ImageResult

if TYPE_CHECKING:
    from gui.plots.views.scatter_view import ScatterView


class ScatterPlot(LazyPlot["ScatterView"]):
    point_clicked = Signal(int)
    points_selected = Signal(object)  # An array of point indices; empty after a click on no point.

    def __init__(self, session: QObject, get_thumbnail: Callable[[int], ImageResult]) -> None:
        super().__init__(session, "Feature space")
        self._get_thumbnail = get_thumbnail
        self._data: tuple[Scatter, np.ndarray, int | None] | None = None

    @property
    def has_data(self) -> bool:
        return self._data is not None

    def set_data(self, scatter: Scatter | None, selected_points: np.ndarray, photo_index: int | None) -> None:
        """Show `scatter`, with the points of the photo `photo_index` marked."""
        self._data = (scatter, selected_points, photo_index) if scatter and len(scatter.projection) else None
        self._on_data_changed()

    def _create_view(self) -> "ScatterView":
        from gui.plots.views.scatter_view import ScatterView

        return ScatterView(self, self._get_thumbnail, self.point_clicked.emit, self.points_selected.emit)

    def _update_view(self, view: "ScatterView") -> None:
        assert self._data
        view.set_data(*self._data)
