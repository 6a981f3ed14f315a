"""Small label maps for thumbnails. They never run a network."""

import numpy as np

from engine.analysis.study import Study
from engine.models.rule import UNLABELED
from engine.types.dataset import Photo
from engine.types.edits import PhotoEdits
from engine.types.mask import SampleGrid, Size
from engine.utils.threads import limit_to_one_thread


def render_map_preview(
    study: Study | None, threshold: float, photo: Photo, size: Size
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Render the known-words draft with the edits on top; only the edits if the photo is not analyzed.

    Returns the label map (integer, shape (height, width), UNLABELED for no word) and the words it indexes.
    """
    if photo.edits.is_finished or not (study and study.extractor.is_cached(photo)):
        return render_edits_preview(photo.edits, size)
    annotation = study.place(photo).annotate(threshold, known_words=True)
    with limit_to_one_thread():  # The matrices are too small to gain from BLAS threads.
        return annotation.render_preview(size), annotation.vocabulary


def render_edits_preview(edits: PhotoEdits, size: Size) -> tuple[np.ndarray, tuple[str, ...]]:
    """Render `edits` with no draft, in the format of `render_map_preview`."""
    edit_map = edits.render_map(SampleGrid.from_size(size))
    # The negative indices NOT_EDITED and NO_WORD select the last two entries.
    word_indices = np.array([*map(edits.words.index, edit_map.words), UNLABELED, UNLABELED])
    return word_indices[edit_map.indices], edits.words
