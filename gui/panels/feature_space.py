"""The feature space panel: the scatter plot, its options and its selection."""

from engine.analysis.scatter import COLOR_MODES
from gui.controllers.session import Session
from gui.plots.scatter_plot import ScatterPlot
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, format_count, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import (
    ChoiceBox,
    create_button,
    create_column,
    create_icon_button,
    create_row,
)
from gui.widgets.panel import Panel
from gui.widgets.thumbnails import ImageResult, get_segment_thumbnail, get_thumbnail

_INSTRUCTIONS = "Drag to select, Shift-drag to pan"


class FeatureSpacePanel(Panel):
    watched_fields = (
        AppState.scatter,
        AppState.scatter_options,
        AppState.scatter_error,
        AppState.selected_points,
        AppState.photo_index,
        ModelState.space,
    )

    def __init__(self, session: Session, actions: ActionRegistry) -> None:
        super().__init__(session)
        controller = session.feature_space
        self.unit_box = ChoiceBox(
            "Points", (("Segments", "segments"), ("Photos", "photos")), self._on_option_chosen
        )
        self.color_box = ChoiceBox("Colour by", on_chosen=self._on_option_chosen)
        self.word_box = ChoiceBox("Word", on_chosen=self._on_option_chosen, min_characters=7)
        self.export_button = create_icon_button(
            "export", actions.make_trigger("export_feature_space"), "Export as a figure…"
        )
        close_button = create_icon_button("wrong", actions.make_trigger("feature_space"), "Close (F7)")
        self.plot = ScatterPlot(session, self._get_thumbnail)
        self.plot.setToolTip(
            format_tooltip("Nearby points have similar features. Click one to open its photo.")
        )
        self.plot.point_clicked.connect(controller.open_point)
        self.plot.points_selected.connect(controller.select_points)
        self.status_label = ElidedLabel("muted")
        self.review_button = create_button(
            "Review…", actions.make_trigger("review_points"), "Give the selection a word, or reject one"
        )
        header = create_row(
            *(self.unit_box, self.color_box, self.word_box, None, self.export_button, close_button),
            margins=(8, 6, 6, 4),
        )
        footer = create_row(self.status_label, self.review_button, margins=(8, 2, 6, 4))
        layout = create_column(header, self.plot, footer, spacing=0)
        layout.setStretchFactor(self.plot, 1)
        self.setLayout(layout)
        session.cutouts.loaded.connect(self._on_thumbnail_loaded)
        session.thumbnails.loaded.connect(self._on_thumbnail_loaded)

    def refresh_view(self, changed: ChangedFields) -> None:
        state, scatter, options = self.state, self.state.scatter, self.state.scatter_options
        modes = [mode for mode in COLOR_MODES if mode != "level" or options.unit == "segments"]
        words = scatter.projection.labels.vocabulary if scatter else ()
        self.color_box.set_options((f"By {mode}", mode) for mode in modes)
        self.word_box.set_options([("All words", None), *((word, word) for word in words)])
        self.unit_box.set_value(options.unit)
        self.color_box.set_value(options.color_by)
        self.word_box.set_value(options.word)
        self.plot.set_data(scatter, state.selected_points, state.photo_index)
        self.plot.show_placeholder(self._describe_empty_plot())
        self.status_label.set_text(self._describe_points())
        self.review_button.setEnabled(bool(len(state.selected_points)))
        self.export_button.setEnabled(self.plot.has_data)

    def _describe_empty_plot(self) -> str:
        if not self.model.space:
            return "The plot needs a trained space."
        if self.state.scatter:
            return "Nothing matches a training photo at this threshold. Lower it."
        return self.state.scatter_error or "Projecting…"

    def _describe_points(self) -> str:
        if not (scatter := self.state.scatter):
            return ""
        projection, noun = scatter.projection, scatter.projection.unit.removesuffix("s")
        if selected_count := len(self.state.selected_points):
            return f"{format_count(selected_count, noun)} selected"
        phrases = [
            f"{'t-SNE' if projection.is_final else 'PCA preview'} of {format_count(len(projection), noun)}"
        ]
        if projection.zero_vector_count:
            phrases.append(f"{projection.zero_vector_count:,} more match nothing")
        return "  ·  ".join([*phrases, self.state.scatter_error or _INSTRUCTIONS])

    def _on_option_chosen(self) -> None:
        self.session.feature_space.set_options(
            unit=self.unit_box.value, color_by=self.color_box.value, word=self.word_box.value
        )

    def _get_thumbnail(self, point_index: int) -> ImageResult:
        if not (scatter := self.state.scatter):
            return None
        photo, segment = scatter.get_photo(point_index), scatter.get_segment(point_index)
        return (
            get_segment_thumbnail(self.session, photo, *segment)
            if segment
            else get_thumbnail(self.session, photo)
        )

    def _on_thumbnail_loaded(self) -> None:
        if (view := self.plot.view) and view.hovered_point is not None:
            view.viewport().update()
