"""The base class of the dialogs that decide on a page of tiles at a time."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QWidget

from gui.dialogs.dialog import Dialog
from gui.dialogs.tiles import Tile, TileGrid
from gui.main_window import MainWindow
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel
from gui.widgets.controls import create_button, create_column, create_icon_button, create_row
from gui.widgets.job_bar import JobBar
from gui.widgets.thumbnails import ImageResult
from gui.workers.execution import Task

_ENLARGED_KEY = "enlarged tile"


class PagedGridDialog(Dialog):
    """Enter accepts a page, Page Down skips it, Delete marks all its tiles and Ctrl+Z undoes the last one."""

    _JOB_KIND = "batch_prediction"  # The job whose results fill the pages.

    def __init__(self, window: MainWindow, title: str, instructions: str, *header_widgets: QWidget) -> None:
        super().__init__(window, title)
        self._session, self._state, self._model = window.session, window.state, window.state.main_model
        self._tile_cache = window.session.tiles
        self._enlarged_cache = window.session.previews
        self.question, self.remaining_label = ElidedLabel(bold=True, scale=1.15), ElidedLabel("muted")
        self.tiles = TileGrid(self._get_displayed_image)
        self.tiles.enlarged_tile_changed.connect(self._request_enlarged_image)
        self.mark_all_button = create_button(
            "Reject all", self.tiles.toggle_all_marks, "Mark or unmark every photo of this page (Delete)"
        )
        self.tiles.marks_changed.connect(self._update_controls)
        self.undo_button = create_icon_button("undo", self._undo_page, "Undo the last page (Ctrl+Z)")
        self.skip_button = create_button(
            "Skip page", self._skip_page, "Leave these photos for later (Page Down)"
        )
        self.accept_button = create_button("Accept page", self._accept_page, "Enter", primary=True)
        instructions_label = ElidedLabel("muted")
        instructions_label.set_text(f"{instructions} Space enlarges.")
        job_bar = JobBar(self._model.jobs, lambda kind: kind == self._JOB_KIND)
        header_layout = create_row(
            *header_widgets, self.question, job_bar, self.remaining_label, self.undo_button, spacing=12
        )
        self.set_content(
            create_column(header_layout, self.tiles, spacing=8),
            self.mark_all_button,
            self.skip_button,
            self.accept_button,
            close="Close",
            note=instructions_label,
        )
        self.resize(window.width() - 40, window.height() - 50)
        self._tile_cache.loaded.connect(self._update_controls)
        self._model.changed.connect(self._on_model_changed)
        self._enlarged_cache.loaded.connect(self._update_controls)
        self.finished.connect(self._tile_cache.clear_items)
        self.finished.connect(self._enlarged_cache.clear_items)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.isAutoRepeat() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            return  # Auto-repeat must not accept pages that the user has not seen.
        if event.matches(QKeySequence.StandardKey.Undo):
            self.undo_button.click()
        elif event.key() == Qt.Key.Key_PageDown:
            self.skip_button.click()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.mark_all_button.click()
        else:
            super().keyPressEvent(event)

    def _on_model_changed(self, changed: ChangedFields) -> None:
        """Fill an empty page when predictions arrive. A page with tiles is never replaced."""
        if ModelState.space in changed:
            self._session.batch_prediction.request_predictions()
        if changed & {ModelState.dataset_predictions, ModelState.has_all_predictions}:
            (self._update_counts if self.tiles.tiles else self._show_next_page)()

    def _request_enlarged_image(self) -> None:
        self._enlarged_cache.clear_items()
        size = round(self.tiles.width() * self.devicePixelRatioF())
        if (tile := self.tiles.enlarged_tile) and (task := self._make_render_task(tile, size)):
            self._enlarged_cache.request_item(_ENLARGED_KEY, task)

    def _get_displayed_image(self, tile: Tile) -> ImageResult:
        """Return the enlarged image if `tile` is enlarged and that has loaded, and else its thumbnail."""
        image = self._enlarged_cache.get_item(_ENLARGED_KEY) if tile is self.tiles.enlarged_tile else None
        return image if isinstance(image, QImage) else self._get_thumbnail(tile)

    def _make_render_task(self, tile: Tile, size: int) -> Task | None:
        """Make a task that returns the tile's `QImage`, with a longer edge of up to `size` pixels."""
        raise NotImplementedError

    def _get_thumbnail(self, tile: Tile) -> ImageResult:
        raise NotImplementedError

    def _show_next_page(self) -> None:
        raise NotImplementedError

    def _update_counts(self) -> object:
        raise NotImplementedError

    def _update_controls(self, *_: object) -> None:
        raise NotImplementedError

    def _accept_page(self) -> None:
        raise NotImplementedError

    def _skip_page(self) -> None:
        raise NotImplementedError

    def _undo_page(self) -> None:
        raise NotImplementedError
