"""SVG line icons in the theme's colors."""

from functools import cache

from PySide6.QtCore import QByteArray, QPoint, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QIcon, QIconEngine, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from gui.theme.theme import get_theme

_FRAME_PATH = "M4 4h12a1 1 0 0 1 1 1v10a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1V5a1 1 0 0 1 1-1z"
_ICON_PATHS = {
    "open": "M2.5 15.5v-11h5l2 2h8v9z",
    "back": "M16 10H4M9 5l-5 5 5 5",
    "previous": "M12.5 4.5L7 10l5.5 5.5",
    "next": "M7.5 4.5L13 10l-5.5 5.5",
    "export": "M10 12.5V3M6.5 6.5L10 3l3.5 3.5M4 11v5.5h12V11",
    "filter": "M3 5.5h14M5.5 10h9M8 14.5h4",
    "eye": "M2 10c4-7 12-7 16 0-4 7-12 7-16 0zM8 10a2 2 0 0 0 4 0 2 2 0 0 0-4 0z",
    "outlines": f"{_FRAME_PATH}M3 11c4-4 6 1 14-2M10 9.8V16",
    "fused": "M10 3l7.5 4-7.5 4-7.5-4zM2.5 10.3l7.5 4 7.5-4M2.5 13.5l7.5 4 7.5-4",
    "truth": f"{_FRAME_PATH}M7 10l2.2 2.2L13 8",
    "compare": f"{_FRAME_PATH}M10 2.5v15",
    "right": "M4 10.5l4 4 8-9",
    "wrong": "M5 5l10 10M15 5L5 15",
    "missed": "M4.5 10a5.5 5.5 0 0 0 11 0 5.5 5.5 0 0 0-11 0z",
    "add": "M10 4v12M4 10h12",
    "undo": "M7 4L3.5 7.5 7 11M3.5 7.5H12a4 4 0 0 1 0 8H8",
    "redo": "M13 4l3.5 3.5L13 11M16.5 7.5H8a4 4 0 0 0 0 8h4",
    "scarce": "M10 3l8 14H2zM10 8.5v3.5M10 14.4v.1",
    "enlarge": "M11.5 4H16v4.5M16 4l-4.5 4.5M8.5 16H4v-4.5M4 16l4.5-4.5",
    "restore": "M16 8.5h-4.5V4M16.5 3.5l-5 5M4 11.5h4.5V16M3.5 16.5l5-5",
    "select": "M5 3v12.5l3.3-3 2.2 4.8 2.2-1-2.2-4.7H15z",
    "points": "M3 6.5V3h3.5M13.5 3H17v3.5M17 13.5V17h-3.5M6.5 17H3v-3.5M10 7v6M7 10h6",
    "brush": "M16.5 3.5c-2 0-6.5 4.5-8 7l1.5 1.5c2.5-1.5 6.5-6.5 6.5-8.5z"
    "M7.5 12c-3 0-2 3.5-4.5 4.5 3 1 6.5 0 6-3z",
    "eraser": "M11.5 3.5l5.5 5.5-7.5 7.5H6L3 13.5zM7.3 8.5l5.1 5.1M9.5 16.5H17",
    "polygon": "M4 7l7-4 6 5-3 9-8-2z",
    "similar": "M3 3h6v6H3zM11 13v-2h2M15 11h2v2M17 15v2h-2M13 17h-2v-2M12 5h3v3",
    "edit": "M4 16l1-4 8.5-8.5 3 3L8 15z",
}


def get_icon(name: str) -> QIcon:
    return QIcon(_ThemedIconEngine(name))


def draw_icon(painter: QPainter, name: str, area: QRectF, color: str, stroke_width: float = 1.5) -> None:
    _get_renderer(name, color, stroke_width).render(painter, area)


@cache
def _get_renderer(name: str, color: str, stroke_width: float) -> QSvgRenderer:
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20">'
        f'<path d="{_ICON_PATHS[name]}" fill="none" '
        f'stroke="{color}" stroke-width="{stroke_width}" '
        'stroke-linecap="round" stroke-linejoin="round"/></svg>'
    )
    return QSvgRenderer(QByteArray(svg.encode()))


class _ThemedIconEngine(QIconEngine):
    """Reads the theme at each paint, so that icons follow a theme change."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def clone(self) -> QIconEngine:
        return _ThemedIconEngine(self._name)

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        color = get_theme().accent if state == QIcon.State.On else get_theme().text
        draw_icon(
            painter, self._name, QRectF(rect), get_theme().line if mode == QIcon.Mode.Disabled else color
        )

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        pixmap = QPixmap(size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            self.paint(painter, QRect(QPoint(), size), mode, state)
        return pixmap
