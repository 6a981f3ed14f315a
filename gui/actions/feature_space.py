"""The actions of the feature space plot."""

from functools import partial

from engine.export.dispatch import write_projection_figure
from gui.dialogs import files
from gui.dialogs.selection_grid_dialog import SelectionGridDialog
from gui.main_window import MainWindow
from gui.widgets.action_registry import MenuBuilder

_FIGURE_FILTERS = ("PDF (*.pdf)", "SVG (*.svg)", "PNG (*.png)")


def add_actions(menu: MenuBuilder, window: MainWindow) -> None:
    state, controller = window.state, window.session.feature_space
    menu.with_condition(lambda: state.main_model.space or state.scatter_options.is_visible).add_action(
        "feature_space",
        "Feature Spa&ce",
        lambda: controller.set_options(is_visible=not state.scatter_options.is_visible),
        "F7",
        checked=lambda: state.scatter_options.is_visible,
    )
    hidden = menu.with_hidden_actions()
    hidden.with_condition(lambda: len(state.selected_points)).add_action(
        "review_points", "Review the Selected Points…", lambda: SelectionGridDialog(window).open()
    )
    hidden.add_action("export_feature_space", "Export the Feature Space…", partial(_export_figure, window))


def _export_figure(window: MainWindow) -> None:
    scatter, study = window.state.scatter, window.session.feature_space.study
    if scatter and study:
        word = window.feature_space_panel.word_box.value
        task = partial(write_projection_figure, scatter.projection, study, scatter.color_by, word)
        files.start_export(window, task, "feature-space.pdf", *_FIGURE_FILTERS)
