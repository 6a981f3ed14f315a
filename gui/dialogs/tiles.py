"""A grid of photo tiles, each of which is marked with one click or one key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import ceil
from string import ascii_uppercase
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from gui.theme.icons import draw_icon
from gui.theme.text import ALIGN_CENTER, ALIGN_RIGHT, draw_text, format_tooltip, scale_font
from gui.theme.theme import get_theme, with_opacity
from gui.widgets.thumbnails import ImageResult, draw_image, fit_rect

PAGE_SIZE = 24  # One letter key for each tile; the tiles are still large enough on a small screen.
_LETTERS = ascii_uppercase[:PAGE_SIZE]
_MIN_CELL_COUNT = 8  # Prevents a page with few tiles from upscaling their thumbnails.
_ASPECT_RATIO = 4 / 3
_GAP = 5
# Enter is among them, so that it never accepts a page that is out of view.
_RETURN_TO_PAGE_KEYS = (Qt.Key.Key_Space, Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter)


class TileMark(Enum):
    ACCEPT = auto()
    REJECT = auto()
    SKIP = auto()


class MarkScheme(NamedTuple):
    """A tile's initial mark, and the marks that its click or key toggles, without and with Shift."""

    initial: TileMark = TileMark.ACCEPT
    primary: TileMark = TileMark.REJECT
    shifted: TileMark = TileMark.SKIP


@dataclass
class Tile:
    photo_index: int
    name: str
    score: float
    segment_id: tuple[int, int] = (0, 0)  # The (level, segment) of a suggested word.
    caption: str = ""
    scheme: MarkScheme = field(default_factory=MarkScheme)

    def __post_init__(self) -> None:
        self.mark = self.scheme.initial


class TileGrid(QWidget):
    """Space or a right click enlarges a tile. The arrow keys then change it, and Space or Esc returns."""

    marks_changed = Signal()
    enlarged_tile_changed = Signal()

    def __init__(self, get_thumbnail: Callable[[Tile], ImageResult]) -> None:
        super().__init__()
        self.tiles: list[Tile] = []
        self._enlarged_index: int | None = None
        self._hovered_index = 0
        self.setMouseTracking(True)
        self._get_thumbnail, self._placeholder_text = get_thumbnail, ""
        self.setAccessibleName("Suggestions")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_tiles(self, tiles: list[Tile], placeholder_text: str) -> None:
        self.tiles, self._placeholder_text = tiles, placeholder_text
        self._enlarge_tile(None)

    @property
    def enlarged_tile(self) -> Tile | None:
        return None if self._enlarged_index is None else self.tiles[self._enlarged_index]

    def toggle_all_marks(self) -> None:
        """Give all tiles their primary mark or, if they all have it, their initial mark."""
        are_all_marked = all(tile.mark == tile.scheme.primary for tile in self.tiles)
        for tile in self.tiles:
            tile.mark = tile.scheme.initial if are_all_marked else tile.scheme.primary
        self.marks_changed.emit()

    @property
    def is_loaded(self) -> bool:
        return all(self._get_thumbnail(tile) is not None for tile in self.tiles)

    def get_marked_photos(self, mark: TileMark) -> list[int]:
        """Return the photo indices of the tiles with `mark`, except where the thumbnail failed."""
        return [tile.photo_index for tile in self.visible_tiles if tile.mark == mark]

    @property
    def visible_tiles(self) -> list[Tile]:
        return [tile for tile in self.tiles if not isinstance(self._get_thumbnail(tile), Exception)]

    def get_tile_rects(self) -> list[QRectF]:
        """Return each tile's rectangle in widget pixels, in the grid that makes the images largest."""
        cell_count, line_height = max(len(self.tiles), _MIN_CELL_COUNT), self.fontMetrics().height() + 2

        def compute_tile_width(column_count: int) -> float:
            return min(
                self.width() / column_count,
                (self.height() / ceil(cell_count / column_count) - line_height) * _ASPECT_RATIO,
            )

        column_count = max(range(1, cell_count + 1), key=compute_tile_width)
        width = self.width() / column_count
        height = min(self.height() / ceil(cell_count / column_count), width + line_height)
        return [
            QRectF(index % column_count * width, index // column_count * height, width, height).adjusted(
                _GAP, _GAP, -_GAP, 0
            )
            for index in range(len(self.tiles))
        ]

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(get_theme().stage))
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            if not self.tiles:
                draw_text(
                    painter, QRectF(self.rect()), self._placeholder_text, get_theme().muted, ALIGN_CENTER
                )
            for index, tile_rect in self._get_displayed_rects().items():
                self._draw_tile(painter, _LETTERS[index], self.tiles[index], tile_rect)

    def _get_displayed_rects(self) -> dict[int, QRectF]:
        if self._enlarged_index is None:
            return dict(enumerate(self.get_tile_rects()))
        return {self._enlarged_index: QRectF(self.rect()).adjusted(_GAP, _GAP, -_GAP, 0)}

    def _draw_tile(self, painter: QPainter, letter: str, tile: Tile, tile_rect: QRectF) -> None:
        theme, line_height, thumbnail = (
            get_theme(),
            self.fontMetrics().height() + 2,
            self._get_thumbnail(tile),
        )
        image_rect = tile_rect.adjusted(0, 0, 0, -line_height)
        image_rect = fit_rect(thumbnail, image_rect) if isinstance(thumbnail, QImage) else image_rect
        draw_image(painter, image_rect, thumbnail, "Cannot be shown")
        is_marked = tile.mark != tile.scheme.initial
        icon_name, color = ("wrong", theme.bad) if tile.mark == TileMark.REJECT else ("right", theme.good)
        has_icon = is_marked and tile.mark != TileMark.SKIP
        if is_marked:
            painter.fillRect(image_rect, with_opacity(theme.stage, 0.55))
        if has_icon:
            painter.setPen(QPen(QColor(color), 3))
            painter.drawRect(image_rect.adjusted(1, 1, -1, -1))
            icon_rect = QRectF(0, 0, 3 * line_height, 3 * line_height)
            icon_rect.moveCenter(image_rect.center())
            draw_icon(painter, icon_name, icon_rect, color, 2.4)
        # A caption needs the tile's whole width, even below a portrait photo.
        span_rect = tile_rect if tile.caption and tile is not self.enlarged_tile else image_rect
        caption_rect = QRectF(span_rect.left(), image_rect.bottom() + 1, span_rect.width(), line_height)
        painter.setFont(scale_font(self.font(), bold=True))
        draw_text(painter, caption_rect, letter, color if has_icon else theme.text)
        painter.setFont(scale_font(self.font(), 0.92))
        score_text = "later" if is_marked and not has_icon else f"{tile.score:.2f}"
        draw_text(painter, caption_rect, score_text, theme.muted, ALIGN_RIGHT)
        score_width = painter.fontMetrics().horizontalAdvance(score_text) + _GAP
        draw_text(painter, caption_rect.adjusted(line_height, 0, -score_width, 0), tile.caption, theme.text)

    def _toggle_mark(self, tile: Tile, modifiers: Qt.KeyboardModifier) -> None:
        mark = tile.scheme.shifted if modifiers & Qt.KeyboardModifier.ShiftModifier else tile.scheme.primary
        tile.mark = tile.scheme.initial if tile.mark == mark else mark
        self.marks_changed.emit()

    def _enlarge_tile(self, index: int | None) -> None:
        """Enlarge the tile at `index`, clamped to the page, or show the whole page for None."""
        is_enlarged = index is not None and self.tiles
        self._enlarged_index = min(max(index or 0, 0), len(self.tiles) - 1) if is_enlarged else None
        self.enlarged_tile_changed.emit()
        self.update()

    def _find_tile_index(self, position: QPointF) -> int | None:
        return next(
            (index for index, rect in self._get_displayed_rects().items() if rect.contains(position)), None
        )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._hovered_index = self._find_tile_index(event.position()) or 0

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (index := self._find_tile_index(event.position())) is None:
            return
        if event.button() == Qt.MouseButton.RightButton:
            self._enlarge_tile(None if self.enlarged_tile else index)
        else:
            self._toggle_mark(self.tiles[index], event.modifiers())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, enlarged_index = event.key(), self._enlarged_index
        tile_index = key - Qt.Key.Key_A
        if 0 <= tile_index < len(self.tiles) and not event.modifiers() & ~Qt.KeyboardModifier.ShiftModifier:
            self._toggle_mark(self.tiles[tile_index], event.modifiers())
            if enlarged_index is not None:
                self._enlarge_tile(tile_index)  # A mark must not change out of view.
        elif enlarged_index is None and key == Qt.Key.Key_Space:
            self._enlarge_tile(self._hovered_index)
        elif enlarged_index is not None and key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._enlarge_tile(enlarged_index + (1 if key == Qt.Key.Key_Right else -1))
        elif enlarged_index is not None and key in _RETURN_TO_PAGE_KEYS:
            self._enlarge_tile(None)
        else:
            event.ignore()

    def event(self, event: QEvent) -> bool:
        if not (isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip):
            return super().event(event)
        index = self._find_tile_index(QPointF(event.pos()))
        text = "" if index is None else self.tiles[index].name
        QToolTip.showText(event.globalPos(), format_tooltip(text), self)
        return True
