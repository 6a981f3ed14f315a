"""Thumbnails of photos and segments, rendered in the background on first request."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QGuiApplication, QImage, QPainter, QTransform

from engine.analysis.study import Study
from engine.regions.extractor import Extractor
from engine.types.dataset import Photo
from engine.visualization.contours import trace_contours
from gui.controllers.downloads import create_extractor
from gui.controllers.session import Session
from gui.rendering.overlays import build_path, load_qimage
from gui.rendering.painting import draw_emphasis
from gui.theme.text import ALIGN_CENTER, draw_text
from gui.theme.theme import get_theme

_THUMBNAIL_SIZE = 150  # The longer edge, in logical pixels.
# Dimming alpha, 0..255. In review the word may be anywhere, so the whole photo must stay legible.
_REVIEW_DIM_ALPHA = 60
_MAX_REVIEW_LINE_WIDTH = 3.5  # In image pixels, so that an enlarged tile's outline hides little.

ImageResult = QImage | Exception | None  # None while it is loading.


def get_thumbnail(session: Session, photo: Photo) -> ImageResult:
    key = (photo.path, photo.digest)
    if (image := session.thumbnails.get_item(key)) is None:
        session.thumbnails.request_item(key, partial(load_qimage, photo, get_device_size()))
    return image


def get_segment_thumbnail(session: Session, photo: Photo, level: int, segment: int) -> ImageResult:
    """Get or request a thumbnail with one segment outlined and the rest dimmed."""
    study = session.state.main_model.study
    if not study:
        return None
    key = (photo.path, photo.digest, study.space.method, level, segment)
    if (image := session.cutouts.get_item(key)) is None:
        session.cutouts.request_item(
            key,
            partial(_render_segment_thumbnail, study.extractor, photo, level, segment, get_device_size()),
        )
    return image


def get_match_thumbnail(session: Session, photo_index: int) -> ImageResult:
    """Get or request a listed photo's thumbnail, with its matching segment outlined if it has one."""
    photo, results = session.state.get_photo(photo_index), session.state.search_results
    if not (results and photo_index in results.segment_ids):
        return get_thumbnail(session, photo)
    key = (photo.path, photo.digest, results.method, results.segment_ids[photo_index])
    if (image := session.thumbnails.get_item(key)) is None:
        extractor = create_extractor(session.state, results.method)
        session.thumbnails.request_item(
            key,
            partial(
                _render_segment_thumbnail,
                extractor,
                photo,
                *results.segment_ids[photo_index],
                get_device_size(),
            ),
        )
    return image


def render_region_thumbnail(
    study: Study, threshold: float, size: int, photo: Photo, word: str, level: int, segment: int
) -> QImage:
    """Render a thumbnail that outlines the word's region, or `segment` if the label map lacks the word."""
    annotation = study.place(photo).annotate(threshold)
    region = annotation.fused() == annotation.vocabulary.index(word)
    if not region.any():
        region = annotation.regions.segment_map(level) == segment
    return _render_review_region(photo, region, size)


def render_review_segment(extractor: Extractor, size: int, photo: Photo, level: int, segment: int) -> QImage:
    return _render_review_region(photo, extractor.regions(photo).segment_map(level) == segment, size)


def fit_rect(image: QImage, area: QRectF) -> QRectF:
    target = QRectF(area)
    target.setSize(QSizeF(image.size()).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio))
    target.moveCenter(area.center())
    return target


def draw_image(painter: QPainter, area: QRectF, image: ImageResult, error_text: str = "Not found") -> None:
    if isinstance(image, QImage):
        target = fit_rect(image, area)
        painter.drawImage(target.toAlignedRect().intersected(area.toRect()), image)
    else:
        painter.fillRect(area, QColor(get_theme().stage))
        if image is not None:
            draw_text(painter, area, error_text, get_theme().muted, ALIGN_CENTER)


def get_device_size() -> int:
    return round(_THUMBNAIL_SIZE * QGuiApplication.primaryScreen().devicePixelRatio())


def _render_segment_thumbnail(
    extractor: Extractor, photo: Photo, level: int, segment: int, size: int
) -> QImage:
    region = extractor.regions(photo).segment_map(level) == segment
    return _render_outlined_region(photo, region, size, 1.5 * size / _THUMBNAIL_SIZE)


def _render_review_region(photo: Photo, region: np.ndarray, size: int) -> QImage:
    line_width = min(size / _THUMBNAIL_SIZE, _MAX_REVIEW_LINE_WIDTH)
    return _render_outlined_region(photo, region, size, line_width, _REVIEW_DIM_ALPHA)


def render_union_thumbnail(
    extractor: Extractor, photo: Photo, segments: Sequence[tuple[int, int]], size: int
) -> QImage:
    """Render a thumbnail for review that outlines the union of the (level, segment) pairs."""
    regions = extractor.regions(photo)
    region = np.any([regions.segment_map(level) == segment for level, segment in segments], axis=0)
    return _render_outlined_region(photo, region, size, size / _THUMBNAIL_SIZE)


def _render_outlined_region(
    photo: Photo, region: np.ndarray, size: int, line_width: float, dim_alpha: int = 110
) -> QImage:
    """Render a thumbnail with `region` (bool, 2-D, spanning the upright photo) outlined.

    `line_width` applies when the longer edge is `size` pixels, and is scaled down for a smaller photo.
    """
    image = load_qimage(photo, size)
    path = QTransform.fromScale(image.width(), image.height()).map(build_path(trace_contours(region)[True]))
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw_emphasis(
            painter,
            path,
            QRectF(image.rect()),
            line_width * max(image.width(), image.height()) / size,
            dim_alpha,
        )
    return image
