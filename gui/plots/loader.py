"""Deferred import of pyqtgraph, which takes a quarter of a second."""

import time
from functools import partial
from importlib import import_module

from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import QObject, QTimer, Signal

from gui.workers.async_cache import AsyncCache

_MODULE_NAME = "pyqtgraph"
_TIME_SLICE_SECONDS = 0.005


class PyqtgraphLoader(QObject):
    """Imports pyqtgraph without blocking the event loop.

    pyqtgraph reads every attribute of the Qt modules, and PySide creates each class on first access. The
    GUI thread uses the same classes, so it creates them itself, in time slices. A thread then imports it.
    """

    loaded = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_loaded = False
        self._is_started = False
        self._pending_attributes = (
            (module, name) for module in (QtCore, QtGui, QtWidgets) for name in dir(module)
        )
        self._slice_timer = QTimer(self, singleShot=True, interval=0)
        self._slice_timer.timeout.connect(self._create_qt_classes)
        self._worker = AsyncCache(1, self)
        self._worker.loaded.connect(self._on_imported)

    @classmethod
    def get_or_create(cls, owner: QObject) -> "PyqtgraphLoader":
        """Return the loader that all plots of `owner` share."""
        return owner.findChild(cls) or cls(owner)

    def start_import(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._slice_timer.start()

    def _create_qt_classes(self) -> None:
        deadline = time.perf_counter() + _TIME_SLICE_SECONDS
        for module, name in self._pending_attributes:
            getattr(module, name)
            if time.perf_counter() > deadline:
                self._slice_timer.start()
                return
        self._worker.request_items({_MODULE_NAME: partial(import_module, _MODULE_NAME)})

    def _on_imported(self) -> None:
        if isinstance(result := self._worker.get_item(_MODULE_NAME), Exception):
            raise result
        self.is_loaded = True
        self.loaded.emit()
