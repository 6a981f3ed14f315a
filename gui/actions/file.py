"""The File menu: opening datasets and exporting."""

from functools import partial

from PySide6.QtWidgets import QMenu

from gui.dialogs import files
from gui.dialogs.figure_dialog import FigureDialog
from gui.dialogs.read_options_dialog import ReadOptionsDialog
from gui.dialogs.results_dialog import ResultsDialog
from gui.dialogs.sidecar_dialog import SidecarDialog
from gui.dialogs.text_table import SkippedDialog
from gui.main_window import MainWindow
from gui.theme.text import escape_mnemonic
from gui.widgets.action_registry import Key, MenuBuilder


def populate_menu(menu: MenuBuilder, window: MainWindow) -> None:
    state, datasets = window.state, window.session.datasets
    datasets.ask_read_options = lambda request: ReadOptionsDialog(window, request).open()
    menu.add_action(
        "open_directory", "Open &Folder…", partial(files.open_directory, window), Key.Open, "open"
    )
    menu.add_action("open_manifest", "Open &Manifest…", partial(files.open_manifest, window), "Ctrl+Shift+O")
    menu.add_submenu("recent", "Open &Recent", partial(_populate_recent_menu, window))
    menu.add_action("demo", "Open the &Demo", partial(datasets.open_dataset, "demo"))
    add_action = menu.with_condition(lambda: state.dataset).add_action
    add_action("annotate", "&Annotate Other Photos…", partial(files.open_photos, window), "Ctrl+I")
    add_action("read_options", "Read O&ptions…", datasets.edit_read_options)
    add_action("skipped", "S&kipped Files…", partial(_show_skipped_files, window))
    menu.add_separator()
    add_action = menu.with_condition(lambda: state.main_model.space and state.photo).add_action
    add_action("figure", "&Export Figure…", lambda: FigureDialog(window).open(), "Ctrl+E", "export")
    add_action("results", "Export &Words and Masks…", lambda: ResultsDialog(window).open(), "Ctrl+Shift+E")
    add_action = menu.with_condition(lambda: state.main_model.sweep).add_action
    add_action(
        "approach_table", "Export &Table of Approaches…", partial(files.export_table, window, "approaches")
    )
    add_action("word_table", "Export Table of W&ords…", partial(files.export_table, window, "words"))
    add_action = menu.with_condition(lambda: state.photo).add_action
    add_action("keyword_table", "Export Ke&yword Table…", partial(files.export_keywords, window))
    add_action("sidecars", "&XMP Sidecars…", lambda: SidecarDialog(window).open())
    add_action("save_view", "Save &View as PNG…", partial(files.save_view, window))
    add_action("copy_view", "&Copy View", partial(files.copy_view, window), Key.Copy)
    menu.add_separator()
    menu.add_action("quit", "&Quit", window.close, ("Ctrl+Q", Key.Close))


def _show_skipped_files(window: MainWindow) -> None:
    if dataset := window.state.dataset:
        SkippedDialog(window, dataset.skipped, dataset.root).open()


def _populate_recent_menu(window: MainWindow, menu: QMenu) -> None:
    menu.clear()
    for source, (method, recent_space_path, _) in window.preferences.recent.items():
        space_path = recent_space_path if recent_space_path and recent_space_path.is_file() else None
        action = menu.addAction(
            escape_mnemonic(f"{source}  with  {space_path.name if space_path else method}")
        )
        open_dataset = partial(window.session.datasets.open_dataset, source)
        action.triggered.connect(lambda _=False, open_dataset=open_dataset: open_dataset())
    if menu.isEmpty():
        menu.addAction("No recent datasets").setEnabled(False)
