"""Division of a label map into instances, independently of the size at which it is drawn."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from engine.inference.edit_overlay import overlay_edits, overlay_words
from engine.types.edits import NO_WORD, NOT_EDITED, PhotoEdits
from engine.types.instances import is_countable
from engine.types.mask import SampleGrid
from engine.types.vocabulary import get_word_index
from engine.utils.arrays import resize_nearest

_MIN_AREA_FRACTION = 0.0005  # Of the photo. A smaller connected component is a speck, not an instance.


@dataclass(eq=False)
class InstanceLayout:
    """The user's instances, then the draft's connected components at the working size.

    At any other size, a draft pixel belongs to the instance of its word's nearest component. A speck joins
    its word's nearest instance. An uncountable word is one instance.
    """

    ids: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    index_by_stored_id: dict[str, int] = field(default_factory=dict)  # In the order of `instance_words`.
    # By word index: the instance index for a draft pixel of that word; (1, 1) or the working size.
    owner_maps: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_draft(
        cls,
        draft: np.ndarray,
        vocabulary: tuple[str, ...],
        draft_word_indices: list[int],
        edits: PhotoEdits,
        countable_words: Mapping[str, bool],
        object_map: np.ndarray | None = None,
    ) -> "InstanceLayout":
        """Find the instances.

        Args:
            draft: Indices into `vocabulary`, or NO_WORD; shape (height, width) at the working size.
            draft_word_indices: The words that the draft may have at any size.
            object_map: Shaped like `draft`. Pixels with different values are in different components.
        """
        layout = cls()
        for stored_id, word in edits.instance_words.items():
            word = vocabulary[get_word_index(word, vocabulary)]
            is_merged = word in layout.words and not is_countable(word, countable_words)
            index = layout.words.index(word) if is_merged else layout._add_instance(stored_id, word)
            layout.index_by_stored_id[stored_id] = index
        grid, fused = SampleGrid.from_size(draft.shape[::-1]), draft.copy()
        overlay_words(fused, grid, edits, vocabulary)
        stored_indices = np.array([*layout.index_by_stored_id.values(), NOT_EDITED, NO_WORD])
        stored_map = stored_indices[edits.render_map(grid).indices]
        for word_index in draft_word_indices:
            word, is_drafted = vocabulary[word_index], draft == word_index
            if is_countable(word, countable_words) and is_drafted.any():
                components = _label_components(is_drafted, object_map)
                owner_map = layout._add_components(word, components, fused == word_index, stored_map)
            elif word in layout.words:
                owner_map = np.array([[layout.words.index(word)]])
            else:
                owner_map = np.array([[layout._add_draft_instance(word, b"")]])
            layout.owner_maps[word_index] = owner_map
        return layout

    @property
    def is_edited(self) -> list[bool]:
        return [instance_id in self.index_by_stored_id for instance_id in self.ids]

    def divide_draft(self, draft: np.ndarray) -> np.ndarray:
        """Convert a draft's word indices, of any shape (height, width), to instance indices or NO_WORD."""
        index_map = np.full(draft.shape, NO_WORD, np.min_scalar_type(NOT_EDITED - len(self.ids)))
        for word_index, owner_map in self.owner_maps.items():
            if (is_drafted := draft == word_index).any():
                owners = owner_map.astype(index_map.dtype)
                owners = owners if owners.size == 1 else resize_nearest(owners, draft.shape[::-1])
                np.copyto(index_map, owners, where=is_drafted)
        return index_map

    def overlay_instances(self, index_map: np.ndarray, grid: SampleGrid, edits: PhotoEdits) -> None:
        """Draw `edits` on a result of `divide_draft` that is sampled on `grid`, in place."""
        overlay_edits(index_map, grid, edits, self.words, list(self.index_by_stored_id.values()))

    def _add_instance(self, instance_id: str, word: str) -> int:
        self.ids.append(instance_id)
        self.words.append(word)
        return len(self.ids) - 1

    def _add_draft_instance(self, word: str, geometry: bytes) -> int:
        """Add an instance whose id is a hash of its content, so that a changed draft never reuses the id."""
        instance_id = hashlib.sha256(word.encode() + geometry).hexdigest()[:12]
        while instance_id in self.index_by_stored_id:  # The user's copy of this component has the id.
            instance_id = hashlib.sha256(instance_id.encode()).hexdigest()[:12]
        return self._add_instance(instance_id, word)

    def _add_components(
        self, word: str, components: np.ndarray, is_shown: np.ndarray, stored_map: np.ndarray
    ) -> np.ndarray:
        """Add the components of a word's draft, and return the word's owner map.

        Args:
            components: The result of `_label_components` for the word's pixels before the edits.
            is_shown: bool, same shape: the word's pixels after the edits.
            stored_map: Same shape: the index of a user's instance, NO_WORD or NOT_EDITED.
        """
        from scipy import ndimage

        is_drafted, component_count = components > 0, int(components.max())
        is_visible = is_shown & (stored_map == NOT_EDITED)
        areas = np.bincount(components[is_visible], minlength=component_count + 1)
        seed_map = np.where(is_shown & ~is_visible, stored_map, NO_WORD)
        is_instance = areas >= max(1, _MIN_AREA_FRACTION * components.size)
        if not is_instance.any() and seed_map.max() == NO_WORD:
            is_instance[1 + areas[1:].argmax()] = True
        owners = np.full(component_count + 1, NO_WORD)
        for component in np.flatnonzero(is_instance):
            is_member = components == component
            owners[component] = self._add_draft_instance(word, np.packbits(is_member).tobytes())
            seed_map[is_member & (seed_map == NO_WORD)] = owners[component]
        if len(specks := np.flatnonzero(~is_instance)[1:]):
            distances, nearest = ndimage.distance_transform_edt(seed_map == NO_WORD, return_indices=True)
            rows, columns = np.transpose(ndimage.minimum_position(distances, components, specks))
            owners[specks] = seed_map[*nearest[:, rows, columns]]
        if (owners[1:] == owners[1]).all():
            return owners[1:2, None]
        nearest = ndimage.distance_transform_edt(~is_drafted, return_distances=False, return_indices=True)
        return owners[components[*nearest]]


def _label_components(pixels: np.ndarray, object_map: np.ndarray | None) -> np.ndarray:
    """Number the 8-connected components of `pixels` from 1, and divide them by the values of `object_map`."""
    from scipy import ndimage

    components = ndimage.label(pixels, np.ones((3, 3)))[0]
    if object_map is not None:
        pairs = components[pixels] * (int(object_map.max()) + 1) + object_map[pixels]
        components[pixels] = 1 + np.unique(pairs, return_inverse=True)[1]
    return components
