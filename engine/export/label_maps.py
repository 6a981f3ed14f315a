"""Fused label maps and their class indices, shared by the PNG and COCO exports."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.inference.annotation import UNLABELED, Annotation
from engine.inference.edit_overlay import list_edited_words
from engine.regions.edge_refinement import get_detail_size
from engine.types.dataset import Photo
from engine.types.vocabulary import BACKGROUND, normalize_word
from engine.utils.threads import count_available_cores, map_in_threads
from engine.utils.validation import ArgumentError, parse_list

_MIN_THREADED_PIXELS = 500_000  # Smaller photos are bound by the GIL, so threads gain nothing.
_MAX_THREAD_COUNT = 4  # Limits memory: each thread may hold a decoded photo.


class ClassNumbering:
    """The class index of each word in exported label maps.

    `classes` keep their indices. The other words follow; sorted as training sorts them if there are
    `edited_words`, so that a painted word has the same index whether or not the space has learned it.
    """

    def __init__(
        self, vocabulary: Sequence[str], classes: Sequence[str], edited_words: Sequence[str]
    ) -> None:
        self.names = list(classes)
        self._class_indices = {
            normalize_word(name): index for index, name in reversed(list(enumerate(classes)))
        }
        self._unlabeled_index = self._class_indices.get(BACKGROUND, UNLABELED)
        for word in sorted((*vocabulary, *edited_words)) if edited_words else vocabulary:
            if self._class_indices.setdefault(normalize_word(word), len(self.names)) == len(self.names):
                self.names.append(word)
        self._lookup_tables: dict[tuple[str, ...], np.ndarray] = {}

    @classmethod
    def from_annotations(
        cls, annotations: Sequence[Annotation], classes: Sequence[str] | None
    ) -> "ClassNumbering":
        """Number the annotations' words. `classes` defaults to those of the study that made them."""
        class_names = (
            getattr(annotations, "classes", ()) if classes is None else parse_list("classes", classes, str)
        )
        edited_words = (
            *getattr(annotations, "edited_words", ()),
            *list_edited_words(get_photos(annotations)),
        )
        return cls(annotations[0].vocabulary if annotations else (), class_names, edited_words)

    def get_class_indices(self, vocabulary: tuple[str, ...]) -> np.ndarray:
        """Return a lookup table from word index to class index: int32, shape (word_count + 1,).

        The last entry, which `UNLABELED` (-1) indexes, is the class `background` if there is one, or else -1.
        """
        if vocabulary not in self._lookup_tables:
            if unknown_words := [
                word for word in vocabulary if normalize_word(word) not in self._class_indices
            ]:
                raise ArgumentError(
                    f"`annotations` come from several spaces: only some know {unknown_words[0]!r}."
                )
            indices = [self._class_indices[normalize_word(word)] for word in vocabulary]
            self._lookup_tables[vocabulary] = np.array([*indices, self._unlabeled_index], np.int32)
        return self._lookup_tables[vocabulary]


def get_photos(annotations: Sequence[Annotation]) -> Sequence[Photo]:
    """Return the annotations' photos, without evaluating a lazy sequence that lists them."""
    return getattr(annotations, "photos", None) or [annotation.photo for annotation in annotations]


def iterate_label_maps(annotations: Sequence[Annotation]) -> Iterator[tuple[Annotation, np.ndarray]]:
    """Yield each annotation, in order, with its fused label map, computed in a thread pool.

    A map holds indices into the annotation's vocabulary, or `UNLABELED`, and has shape (height, width). It
    may be smaller than the photo; `resize_nearest` then gives exactly the full-size map.
    """
    thread_count = min(_MAX_THREAD_COUNT, getattr(annotations, "jobs", None) or count_available_cores())
    return map_in_threads(
        _compute_label_map,
        annotations,
        thread_count=thread_count,
        max_pending=thread_count,
        is_large=lambda annotation: annotation.photo.width * annotation.photo.height >= _MIN_THREADED_PIXELS,
    )


def _compute_label_map(annotation: Annotation) -> np.ndarray:
    size = annotation.photo.width, annotation.photo.height
    is_enlarged = annotation.probability_map and not annotation.photo.edits
    return annotation.fused(get_detail_size(size) if is_enlarged else size)
