"""Actions that start with a file or directory dialog."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication, QFileDialog

from engine.datasets.manifest import MANIFEST_EXTENSIONS
from engine.export.dispatch import write_score_table
from engine.export.keyword_table import write_keyword_table
from engine.inference.space_file import SPACE_SUFFIX
from engine.types.dataset import Dataset, SkippedFile
from engine.utils.atomic_io import write_atomically
from engine.utils.errors import OverwriteError
from gui.dialogs.text_table import SkippedDialog
from gui.main_window import MainWindow
from gui.widgets.messages import ask_confirmation, strip_option_hints
from gui.workers.execution import Task

Mode = QFileDialog.FileMode
_SPACE_FILTER = f"Spaces (*{SPACE_SUFFIX})"
TABLE_FILTERS = ("CSV (*.csv)", "LaTeX (*.tex)")


def ask_paths(
    window: MainWindow, title: str, mode: Mode, name_filters: Sequence[str] = (), default_name: str = ""
) -> list[Path]:
    """Show a file dialog and return the chosen paths; an empty list if the user cancels.

    With `default_name` it is a save dialog, which confirms before it returns an existing file.
    """
    dialog = QFileDialog(QApplication.activeModalWidget() or window, title)
    dialog.setDirectory(window.preferences.get_value("folder", str(Path.home())))
    dialog.setFileMode(mode)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly, mode == Mode.Directory)
    dialog.setNameFilters(name_filters)
    if default_name:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(name_filters[0].rpartition(".")[2].rstrip(")"))
        dialog.filterSelected.connect(
            lambda name_filter: dialog.setDefaultSuffix(name_filter.rpartition(".")[2].rstrip(")"))
        )
        dialog.selectFile(default_name)
    paths = [Path(file) for file in dialog.selectedFiles()] if dialog.exec() else []
    dialog.deleteLater()
    if paths:
        window.preferences.set_value("folder", str(paths[0].parent))
    return paths


def open_directory(window: MainWindow) -> None:
    for directory in ask_paths(window, "Open a folder of photos", Mode.Directory):
        window.session.datasets.open_dataset(str(directory))


def open_manifest(window: MainWindow) -> None:
    name_filters = (f"Manifests (*{' *'.join(MANIFEST_EXTENSIONS)})", "All files (*)")
    for path in ask_paths(window, "Open a table of photos and keywords", Mode.ExistingFile, name_filters):
        window.session.datasets.open_dataset(str(path))


def open_photos(window: MainWindow) -> None:
    if paths := ask_paths(window, "Annotate photos with the current space", Mode.ExistingFiles):
        window.session.datasets.open_dropped_paths(paths)


def open_space(window: MainWindow) -> None:
    for path in ask_space(window, "Open a space"):
        window.session.training.open_space(path)


def ask_space(window: MainWindow, title: str) -> list[Path]:
    return ask_paths(window, title, Mode.ExistingFile, (_SPACE_FILTER, "All files (*)"))


def save_space(window: MainWindow, *, ask: bool = False) -> None:
    """Save to the space's current path. Ask for a path if it has none, or if `ask` is true."""
    current_path = window.state.main_model.path
    default_name = current_path.name if current_path else f"{Path(window.state.source).stem}{SPACE_SUFFIX}"
    if current_path and not ask:
        paths = [current_path]
    else:
        paths = ask_paths(window, "Save the space", Mode.AnyFile, [_SPACE_FILTER], default_name)
    for path in paths:
        window.session.training.save_space(path, overwrite=path is not current_path)


def find_training_photos(window: MainWindow) -> None:
    for directory in ask_paths(window, "Where are the training photos now?", Mode.Directory):
        window.session.evidence.find_training_photos(directory)


def choose_weights(window: MainWindow) -> None:
    for directory in ask_paths(window, "The folder with DINOv2's model.safetensors", Mode.Directory):
        window.session.training.use_weights(directory)


def export_table(window: MainWindow, table_kind: str) -> None:
    """Export a score table. `table_kind` is "approaches" or "words"."""
    model = window.state.main_model
    if model.study:
        study = model.study.with_space(model.study.space.with_threshold(model.threshold))
        start_export(
            window, partial(write_score_table, study, table_kind, model.split), table_kind, *TABLE_FILTERS
        )


def export_keywords(window: MainWindow) -> None:
    if dataset := window.state.dataset:
        start_export(window, partial(_write_keywords, dataset), "corrected-keywords", TABLE_FILTERS[0])


def _write_keywords(dataset: Dataset, path: Path, overwrite: bool) -> None:
    write_keyword_table(dataset, path, overwrite=overwrite)


def save_view(window: MainWindow) -> None:
    for path in ask_paths(window, "Save the view", Mode.AnyFile, ["PNG (*.png)"], "view.png"):
        buffer = QBuffer()
        window.photo_area.grab().save(buffer, "PNG")
        with write_atomically(path) as stream:
            stream.write(buffer.data().data())
        window.state.status_message.emit(f"Wrote {path}.")


def copy_view(window: MainWindow) -> None:
    QGuiApplication.clipboard().setImage(window.photo_area.grab().toImage())
    window.state.status_message.emit("Copied the view.")


def start_export(window: MainWindow, task: Task, default_name: str = "", *name_filters: str) -> bool:
    """Ask for a destination, start `task(path, overwrite)` as a job, and return False if the user cancels.

    The destination is a file if `default_name` is given, and a directory otherwise.
    """
    if default_name:
        paths = ask_paths(window, "Export", Mode.AnyFile, name_filters, default_name)
    else:
        paths = ask_paths(window, "Export into a folder", Mode.Directory)
    for path in paths:
        _run_export(window, task, path, overwrite=bool(default_name) and path.exists())
    return bool(paths)


def _run_export(
    window: MainWindow, task: Callable[..., Sequence[SkippedFile] | None], path: Path, *, overwrite: bool
) -> None:
    state = window.state

    def on_finished(skipped_files: Sequence[SkippedFile] | None) -> None:
        state.status_message.emit(f"Exported to {path}.")
        if skipped_files and state.dataset:
            SkippedDialog(window, skipped_files, state.dataset.root).open()

    def on_failed(error: Exception) -> None:
        if isinstance(error, OverwriteError) and not overwrite:
            text = f"{strip_option_hints(str(error))}\n\nReplace it, and any other conflicting files?"
            ask_confirmation(window, text, "Replace", lambda: _run_export(window, task, path, overwrite=True))
        else:
            state.failed.emit(error)

    # Each destination has its own job kind, so that one export never cancels another.
    window.session.jobs.start_job(
        f"export {path}", f"Exporting {path.name}", partial(task, path, overwrite), on_finished, on_failed
    )
