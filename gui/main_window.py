"""The main window, which lays out the panels and saves their layout."""

from dataclasses import asdict
from pathlib import Path

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QFocusEvent,
    QGuiApplication,
    QIcon,
    QKeyEvent,
)
from PySide6.QtWidgets import QAbstractSpinBox, QLineEdit, QMainWindow, QSizePolicy, QSplitter, QStackedWidget

from engine.types.runtime import RuntimeOptions
from gui.canvas.view_grid import ViewGrid
from gui.controllers.datasets import RecentDataset
from gui.controllers.session import Session
from gui.panels.browser.browser import PhotoBrowser
from gui.panels.feature_space import FeatureSpacePanel
from gui.panels.frame.notice_bar import NoticeBar
from gui.panels.frame.preferences import Preferences
from gui.panels.frame.status_bar import StatusBar
from gui.panels.frame.welcome import ICON_PATH, WelcomeScreen
from gui.panels.inspector.inspector import Inspector
from gui.panels.photo.caption import Caption
from gui.panels.photo.edit_bars import EditToolBar, WordPicker
from gui.panels.photo.heading import Heading
from gui.panels.photo.learning_bar import LearningBar
from gui.panels.scores.tabs import ScoreTabs
from gui.panels.tuning.plots import Plots
from gui.panels.tuning.threshold_bar import ThresholdBar
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.state.values import OverlayOptions
from gui.theme.theme import apply_theme
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_column, create_row, wrap_layout
from gui.widgets.job_bar import JobBar
from gui.widgets.messages import show_error

_DEFAULT_SIZE = QSize(2000, 1240)
_MIN_HEIGHT_FOR_PLOTS_BELOW = 1150
# Job kinds whose progress is shown above the photos. All others use the status bar.
_PROMINENT_JOB_KINDS = ("open", "space", "weights")


class MainWindow(QMainWindow):
    """The window without its menus. `gui.actions.menu_bar.create_main_window` creates it and adds them."""

    def __init__(self, options: RuntimeOptions, preferences: Preferences) -> None:
        super().__init__()
        self.preferences = preferences
        self.session = session = Session(options, self)
        session.datasets.get_recent_dataset = preferences.get_recent_dataset
        self.state = state = session.state
        self.action_registry = action_registry = ActionRegistry(self, state)
        self.visible_panels: dict[str, bool] = {}  # Shown as check marks in the View menu.

        self.browser = PhotoBrowser(session, action_registry.make_trigger("skipped"))
        self.heading, self.view_grid, self.caption = Heading(session), ViewGrid(session), Caption(session)
        self.learning_bar = LearningBar(session, action_registry)
        self.edit_bar, self.word_picker = EditToolBar(session, action_registry), WordPicker(session)
        header_layout = create_row(self.heading, self.learning_bar, spacing=0)
        header_layout.setStretch(0, 1)
        self.photo_area = wrap_layout(
            create_column(
                self.edit_bar, header_layout, self.view_grid, self.caption, self.word_picker, spacing=0
            )
        )
        self.photo_area.layout().setStretchFactor(self.view_grid, 1)  # type: ignore[union-attr]
        self.threshold_bar = ThresholdBar(session, action_registry)
        self.plots = Plots(session)
        self.inspector = Inspector(session, action_registry)
        self.score_tabs = ScoreTabs(self.inspector, session, action_registry)
        self.feature_space_panel = FeatureSpacePanel(session, action_registry)
        self._plot_splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
        self._plot_splitter.addWidget(self.photo_area)
        self._plot_splitter.addWidget(self.feature_space_panel)
        self.feature_space_panel.hide()
        self._row_splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        self._row_splitter.addWidget(
            wrap_layout(create_column(self._plot_splitter, self.threshold_bar, spacing=0))
        )
        self._plot_splitter.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._row_splitter.setStretchFactor(0, 1)
        self._column_splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
        for widget in (self.browser, self._row_splitter, self.inspector):
            self._column_splitter.addWidget(widget)
        self._column_splitter.setStretchFactor(1, 1)
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(WelcomeScreen(action_registry))
        self._page_stack.addWidget(self._column_splitter)
        self.notice_bar = NoticeBar(session, action_registry)
        self.job_bar = JobBar(session.jobs, lambda kind: kind in _PROMINENT_JOB_KINDS, prominent=True)
        layout = create_column(self.job_bar, self.notice_bar, self._page_stack, spacing=0)
        layout.setStretchFactor(self._page_stack, 1)
        self.setCentralWidget(wrap_layout(layout))
        self.status_bar = StatusBar(
            session, JobBar(session.jobs, lambda kind: kind not in _PROMINENT_JOB_KINDS)
        )
        self.setStatusBar(self.status_bar)

        self.setWindowIcon(QIcon(str(ICON_PATH)))
        self.setWindowTitle("regionlens")
        self.setAcceptDrops(True)
        # An unhandled click takes the focus from any text box; `focusInEvent` passes it to the view grid.
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        state.watch_fields(
            lambda: self.arrange_panels(inspector=True) if state.comparison_model else None,
            AppState.comparison_model,
        )
        state.watch_fields(self._on_tool_changed, AppState.tool)
        state.watch_fields(self._on_scatter_options_changed, AppState.scatter_options)
        state.failed.connect(lambda error: show_error(self, error))
        state.watch_fields(self._on_source_changed, AppState.source, ModelState.path, ModelState.space)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._on_color_scheme_changed)
        # Last, since Qt restyles a widget each time that it gets a parent.
        apply_theme(preferences.get_value("theme", "system"))
        self._restore_preferences()

    def toggle_panel(self, panel_name: str) -> None:
        self.arrange_panels(**{panel_name: not self.is_panel_visible(panel_name)})

    def is_panel_visible(self, panel_name: str) -> bool:
        """The feature space plot replaces the inspector, without changing its saved visibility."""
        is_replaced = panel_name == "inspector" and self.state.scatter_options.is_visible
        return self.visible_panels[panel_name] and not is_replaced

    def arrange_panels(self, **visibility: bool) -> None:
        """Set the given entries of `visible_panels`: `browser`, `inspector` or `plots_below`."""
        self.visible_panels |= visibility
        if visibility.get("inspector"):
            self.session.feature_space.set_options(is_visible=False)
        self.action_registry.update_actions()
        self.browser.setVisible(self.visible_panels["browser"])
        self.inspector.setVisible(self.is_panel_visible("inspector"))
        are_plots_below = self.visible_panels["plots_below"]
        self.plots.set_horizontal(are_plots_below)
        if are_plots_below and self._row_splitter.indexOf(self.plots) < 0:
            self._row_splitter.addWidget(self.plots)
            self._row_splitter.setSizes([self.height(), 210])
            self.plots.show()
        elif not are_plots_below and self.inspector.indexOf(self.plots) < 0:
            self.inspector.setCurrentIndex(self.inspector.insertTab(0, self.plots, "Tuning"))

    def show_tab(self, name: str) -> None:
        tabs = self.inspector
        pages = {tabs.tabText(index): tabs.widget(index) for index in range(tabs.count())}
        name = "Objects" if name == "Why" and self.state.tool else name
        if page := pages.get(name):
            self.arrange_panels(inspector=True)
            tabs.setCurrentWidget(page)
        focus_targets = {
            "Tuning": self.threshold_bar.slider,
            "Why": tabs.evidence_panel.photo_gallery,
            "Objects": tabs.objects_panel.gallery,
            "Words": tabs.word_table.table,
        }
        focus_targets.get(name, self.view_grid).setFocus()

    def focus_search(self) -> None:
        self.arrange_panels(browser=True)
        self.browser.filters.search_edit.setFocus()
        self.browser.filters.search_edit.selectAll()

    def toggle_full_screen(self) -> None:
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    def use_theme(self, theme_name: str) -> None:
        self.preferences.set_value("theme", theme_name)
        apply_theme(theme_name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Forward unhandled keys, such as the arrow keys, to the view grid."""
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and isinstance(self.focusWidget(), QAbstractSpinBox):
            self.view_grid.setFocus()
        self.view_grid.keyPressEvent(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.view_grid.setFocus()

    def clear_selection(self) -> None:
        """Leave the focused text box, or else cancel the tool's gesture, deselect, or close the editor."""
        state, editing = self.state, self.session.editing
        if isinstance(self.focusWidget(), QLineEdit | QAbstractSpinBox):
            self.view_grid.setFocus()
        elif not state.tool:
            self.session.evidence.select_segment(None)
        elif self.view_grid.offer_key(Qt.Key.Key_Escape):
            return
        elif state.selected_instance_ids:
            editing.select_instances(())
        else:
            editing.stop_editing()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]:
            # Always copy, whatever is proposed: after a move action, a file manager deletes the originals.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()
            self.session.datasets.open_dropped_paths(paths)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._save_preferences()
        self.hide()
        self.session.close()

    def _on_color_scheme_changed(self) -> None:
        apply_theme(self.preferences.get_value("theme", "system"))

    def _on_scatter_options_changed(self) -> None:
        is_visible = self.state.scatter_options.is_visible
        if is_visible == self.feature_space_panel.isHidden():
            self.feature_space_panel.setVisible(is_visible)
            self.arrange_panels()
            self._plot_splitter.setSizes([2 * self.width(), 3 * self.width()])

    def _on_tool_changed(self) -> None:
        is_editing = bool(self.state.tool)
        self.caption.setVisible(not is_editing)
        self.edit_bar.setVisible(is_editing)
        self.word_picker.setVisible(is_editing)
        self.view_grid.setFocus()

    def _on_source_changed(self) -> None:
        state = self.state
        if self._page_stack.currentWidget() is not self._column_splitter:
            self._page_stack.setCurrentWidget(self._column_splitter)
            self.view_grid.setFocus()
        # Escape [*], which is Qt's placeholder for the unsaved-changes marker.
        self.setWindowTitle(f"{Path(state.source).name} – regionlens".replace("[*]", "[*][*]"))
        model = state.main_model
        opened = RecentDataset(model.displayed_method, model.path)
        if state.dataset:
            # While the space is being restored, the entry only moves to the top.
            recent = {} if model.space or model.segmentation_method else self.preferences.recent
            self.preferences.record_opened(state.source, recent.get(state.source, opened))

    def _restore_preferences(self) -> None:
        preferences = self.preferences
        if not self.restoreGeometry(self._load_byte_array("geometry")):
            self.resize(_DEFAULT_SIZE.boundedTo(self.screen().availableSize() - QSize(0, 32)))
        defaults = {
            "browser": True,
            "inspector": True,
            "plots_below": self.height() >= _MIN_HEIGHT_FOR_PLOTS_BELOW,
        }
        overlay = {
            name: preferences.get_value(name, default) for name, default in asdict(OverlayOptions()).items()
        }
        self.session.view.set_overlay(OverlayOptions(**overlay | {"is_visible": True, "errors": False}))
        self.arrange_panels(
            **{name: preferences.get_value(name, default) for name, default in defaults.items()}
        )
        self._column_splitter.setSizes([208, self.width() - 546, 336])
        self._column_splitter.restoreState(self._load_byte_array("columns"))
        self._row_splitter.restoreState(self._load_byte_array("rows"))

    def _load_byte_array(self, name: str) -> QByteArray:
        return QByteArray.fromHex(self.preferences.get_value(name, "").encode())

    def _save_preferences(self) -> None:
        layout = {"geometry": self.saveGeometry()}
        if self.state.dataset:
            layout |= {"columns": self._column_splitter.saveState(), "rows": self._row_splitter.saveState()}
        values: dict[str, object] = {name: bytes(data.data()).hex() for name, data in layout.items()}
        for name, value in (values | self.visible_panels | asdict(self.state.overlay)).items():
            self.preferences.set_value(name, value)
