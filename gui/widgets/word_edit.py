"""A line edit for keywords, with completion of known words."""

from collections.abc import Iterable

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCompleter, QLineEdit

from engine.types.vocabulary import parse_keyword_input
from gui.widgets.gallery import ModelIndex


class WordEdit(QLineEdit):
    entered = Signal()

    def __init__(self, known_words: Iterable[str]) -> None:
        super().__init__()
        self._known_words = sorted(set(known_words), key=str.casefold)
        self._completer = _LastWordCompleter(self._known_words, self)
        self._completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.setCompleter(self._completer)

    @property
    def words(self) -> list[str]:
        return parse_keyword_input(self.text(), self._known_words)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Emit `entered` on the first Enter, which Qt would use only to close the completion popup."""
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if popup := self._completer.popup():
                popup.hide()
            self.entered.emit()
        else:
            super().keyPressEvent(event)


class _LastWordCompleter(QCompleter):
    def splitPath(self, path: str) -> list[str]:
        return [path.rpartition(",")[2].lstrip() or path]

    def pathFromIndex(self, index: ModelIndex) -> str:
        prefix = "".join(self.completionPrefix().rpartition(",")[:2])
        return f"{prefix} {super().pathFromIndex(index)}".lstrip()
