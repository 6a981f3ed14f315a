"""The objects of one photo, and which words have objects that can be counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.types.edits import NO_WORD
from engine.types.vocabulary import normalize_word

# The "stuff" of panoptic segmentation: materials and backdrops with no count. Model-labelled.
_STUFF_WORDS = frozenset(
    """
    air algae asphalt background beach bushes carpet ceiling cloud clouds coast concrete coral desert dirt
    earth farmland field fire floor fog foliage forest grass gravel ground hair haze hill hills ice lake land
    landscape lava lawn leaves meadow mist moss mountain mountains mud ocean path pavement rain reef reefs
    river road rocks sand sea seabed seafloor seagrass seaweed shadow shore sidewalk skin sky smoke snow soil
    steam street sunrise sunset terrain trees vegetation wall water waves woods
    """.split()  # noqa: SIM905
)


def is_countable(word: str, countable_words: Mapping[str, bool]) -> bool:
    """Check whether `word` has separate objects. `countable_words` overrides the built-in list."""
    key = normalize_word(word)
    overrides = (value for name, value in countable_words.items() if normalize_word(name) == key)
    return next(overrides, key not in _STUFF_WORDS)


@dataclass(frozen=True, eq=False, repr=False)
class Instances:
    """An instance map, and parallel sequences with an entry for each instance that has a pixel in it.

    Attributes:
        index_map: int32, shape (height, width): an index into the sequences, or -1 for no word.
        ids: The same at every size of the map.
        words: Spelled as in the annotation's vocabulary.
        is_edited: bool, shape (instance_count,): True if a stored mask is part of the instance.
        areas: Pixels of `index_map`, int64, shape (instance_count,).
        boxes: (left, top, right, bottom) in pixels of `index_map`, with right and bottom exclusive; int64,
            shape (instance_count, 4).
    """

    index_map: np.ndarray
    ids: tuple[str, ...]
    words: tuple[str, ...]
    is_edited: np.ndarray
    areas: np.ndarray
    boxes: np.ndarray

    @classmethod
    def from_index_map(
        cls, index_map: np.ndarray, ids: Sequence[str], words: Sequence[str], is_edited: Sequence[bool]
    ) -> "Instances":
        """Measure the instances on the run-length encoding of `index_map`, and drop those with no pixel."""
        is_run_start = np.ones(index_map.shape, bool)
        np.not_equal(index_map[:, 1:], index_map[:, :-1], out=is_run_start[:, 1:])
        run_starts = np.flatnonzero(is_run_start)
        run_lengths = np.diff(run_starts, append=index_map.size)
        rows, columns = np.divmod(run_starts, index_map.shape[1])
        run_indices = index_map[rows, columns]
        # NO_WORD (-1) indexes one extra entry at the end.
        areas = np.zeros(len(ids) + 1, np.int64)
        boxes = np.tile(np.array([index_map.size, index_map.size, 0, 0]), (len(ids) + 1, 1))
        np.add.at(areas, run_indices, run_lengths)
        np.minimum.at(boxes[:, :2], run_indices, np.column_stack((columns, rows)))
        np.maximum.at(boxes[:, 2:], run_indices, np.column_stack((columns + run_lengths, rows + 1)))
        kept = np.flatnonzero(areas[:-1]).tolist()
        new_indices = np.full(len(ids) + 1, NO_WORD, np.int32)
        new_indices[kept] = np.arange(len(kept))
        return cls(
            np.repeat(new_indices[run_indices], run_lengths).reshape(index_map.shape),
            tuple(ids[index] for index in kept),
            tuple(words[index] for index in kept),
            np.array(is_edited, bool)[kept],
            areas[kept],
            boxes[kept],
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Instances: {', '.join(self.words) or 'none'}>"
