"""Rendering of a label map over its photo, for notebooks."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont

from engine.io.images import load_image
from engine.visualization.colors import UNLABELED_COLOR, choose_text_color

_LONG_SIDE_LENGTH = 512
_OVERLAY_ALPHA = 0.4
_FONT_SIZE, _PADDING = 14, 3


def render_overlay_png(
    path: Path,
    get_label_map: Callable[[tuple[int, int]], np.ndarray],
    vocabulary: Sequence[str],
    colors: Mapping[str, str],
) -> bytes:
    """Render the photo with each word's tint, outline and text. `get_label_map` takes (width, height)."""
    from scipy import ndimage

    photo = load_image(path, _LONG_SIDE_LENGTH)
    scale = _LONG_SIDE_LENGTH / max(photo.size)
    photo = photo.resize((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))))
    labels, pixels, text_labels = get_label_map(photo.size), np.array(photo, np.float32), []
    for word_index in np.unique(labels[labels >= 0]).tolist():
        word, mask = vocabulary[word_index], labels == word_index
        color = colors.get(word, UNLABELED_COLOR)
        depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
        alpha = np.where(depth[mask] < 2, 1, _OVERLAY_ALPHA)[:, None]
        pixels[mask] += alpha * (np.array(list(bytes.fromhex(color[1:]))) - pixels[mask])
        text_labels.append((word, color, *divmod(int(depth.argmax()), photo.width)))
    image = Image.fromarray(pixels.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    font = ImageFont.truetype(findfont(FontProperties("DejaVu Sans")), _FONT_SIZE)
    for word, color, y, x in text_labels:
        half_width, half_height = draw.textlength(word, font) / 2 + _PADDING, _FONT_SIZE / 2 + _PADDING
        x, y = (
            np.clip(x, half_width, photo.width - half_width),
            np.clip(y, half_height, photo.height - half_height),
        )
        draw.rounded_rectangle(
            (x - half_width, y - half_height, x + half_width, y + half_height), _PADDING, color
        )
        draw.text((x, y), word, choose_text_color(color), font, "mm")
    stream = io.BytesIO()
    image.save(stream, "PNG", compress_level=2)
    return stream.getvalue()
