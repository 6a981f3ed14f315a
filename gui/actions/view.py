"""The View menu: overlays, zoom, panel visibility and the theme."""

from dataclasses import replace
from functools import partial

from PySide6.QtGui import QActionGroup

from gui.actions import feature_space, scores
from gui.main_window import MainWindow
from gui.rendering.viewport import Viewport
from gui.state.app_state import AppState
from gui.theme.text import capitalize_first
from gui.theme.theme import THEME_NAMES
from gui.widgets.action_registry import MenuBuilder


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    _add_overlay_actions(menu, window)
    scores.add_error_and_color_actions(menu, window)
    menu.add_separator()
    menu.add_action(
        "enlarge",
        "Enl&arge Panel",
        window.view_grid.toggle_enlarged_view,
        "Z",
        checked=lambda: window.state.enlarged_view is not None,
    )
    menu.add_action("zoom_in", "Zoom &In", lambda: window.view_grid.zoom_by(1.5), ("Ctrl++", "Ctrl+=", "+"))
    menu.add_action("zoom_out", "Zoom Ou&t", lambda: window.view_grid.zoom_by(1 / 1.5), ("Ctrl+-", "-"))
    menu.add_action(
        "fit", "Fit to &Window", partial(window.session.view.set_viewport, Viewport()), ("Ctrl+0", "0")
    )
    menu.add_separator()
    feature_space.add_actions(menu, window)
    for panel_name, text, key in (
        ("browser", "&Browser", "F9"),
        ("inspector", "&Side Panel", "F10"),
        ("plots_below", "&Plots Under the Photos", "F8"),
    ):
        menu.add_action(
            panel_name,
            text,
            partial(window.toggle_panel, panel_name),
            key,
            checked=partial(window.is_panel_visible, panel_name),
        )
    menu.add_action("full_screen", "F&ull Screen", window.toggle_full_screen, "F11")
    theme_menu, theme_group = menu.add_submenu("theme", "T&heme"), QActionGroup(window)
    saved_theme = window.preferences.get_value("theme", "system")
    for theme_name in THEME_NAMES:
        is_current = theme_name == (saved_theme if saved_theme in THEME_NAMES else "system")
        use_theme = partial(window.use_theme, theme_name)
        theme_group.addAction(
            theme_menu.add_action(
                theme_name, f"&{capitalize_first(theme_name)}", use_theme, checked=is_current
            )
        )


def _add_overlay_actions(menu: MenuBuilder, window: MainWindow) -> None:
    state, set_overlay = window.state, window.session.view.set_overlay
    menu.add_action(
        "overlay",
        "Show Overla&y",
        lambda: set_overlay(replace(state.overlay, is_visible=not state.overlay.is_visible)),
        "H",
        "eye",
        checked=lambda: state.overlay.is_visible,
    )
    menu.add_action(
        "labels",
        "Show &Labels",
        lambda: set_overlay(replace(state.overlay, shows_labels=not state.overlay.shows_labels)),
        "Shift+H",
        checked=lambda: state.overlay.shows_labels,
    )
    menu.add_action(
        "outlines",
        "&Outlines Only",
        lambda: set_overlay(replace(state.overlay, outlines_only=not state.overlay.outlines_only)),
        "O",
        "outlines",
        checked=lambda: state.overlay.outlines_only,
    )
    menu.add_action(
        "thumbnail_masks",
        "&Masks on Thumbnails",
        window.browser.toggle_masks,
        "Ctrl+M",
        checked=lambda: state.overlay.thumbnail_masks,
    )
    menu.add_action(
        "fused",
        "&Fused Map",
        lambda: set_overlay(replace(state.overlay, fused=not state.overlay.fused)),
        "F",
        "fused",
        checked=lambda: state.overlay.fused,
    )
    menu.add_action(
        "refined",
        "&Refined Outlines",
        window.session.refinement.toggle_refinement,
        checked=lambda: bool(state.refiner),
    )
    truth_action = menu.add_action(
        "truth",
        "&Ground Truth",
        lambda: set_overlay(replace(state.overlay, truth=not state.overlay.truth)),
        "G",
        "truth",
        checked=lambda: state.overlay.truth,
    )
    truth_action.setVisible(False)
    state.watch_fields(lambda: truth_action.setVisible(bool(state.ground_truth)), AppState.ground_truth)
